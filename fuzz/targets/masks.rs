#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| cargo_hwtest::fuzz::masks(input));
