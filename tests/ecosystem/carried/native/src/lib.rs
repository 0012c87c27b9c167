unsafe extern "C" {
    safe fn native_answer() -> i32;
}

pub fn answer() -> i32 {
    native_answer()
}

#[test]
fn reads_what_the_build_script_made() {
    let by_directory = std::env::var("OUT_DIR").unwrap() + "/kernel.txt";
    for path in [std::env::var("KERNEL").unwrap(), by_directory] {
        assert_eq!(std::fs::read_to_string(path).unwrap(), "generated");
    }
}
