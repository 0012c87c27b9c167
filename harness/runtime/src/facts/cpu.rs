//! The fact `cpu(FEATURE)`: whether the processor has an instruction set extension.

use std::path::Path;

use super::{DetectError, Sysroot, field};

/// Returns whether the tests can use `feature`, which is spelled as in Rust or in `/proc/cpuinfo`.
///
/// The standard library is asked first. It works on every system, and under QEMU or valgrind it
/// reports the emulated processor, whereas `/proc/cpuinfo` lists the host's features.
pub(super) fn has(root: &Sysroot, feature: &str) -> Result<bool, DetectError> {
    let is_feature = |name: &str| without_punctuation(name) == without_punctuation(feature);
    let known_to_std = detected().into_iter().find(|(name, _)| is_feature(name));
    if let Some((_, is_detected)) = known_to_std.filter(|_| root.0 == Path::new("/")) {
        return Ok(is_detected);
    }
    match field(root, "proc/cpuinfo", &["flags", "Features"])? {
        Some(flags) => Ok(flags.split_whitespace().any(is_feature)),
        None if cfg!(target_os = "linux") => Ok(false),
        None => Err(DetectError::UnknownCpuFeature(feature.into())),
    }
}

/// Makes the spellings of one feature equal: Rust writes `sse4.2` and `avx512vnni` where Linux
/// writes `sse4_2` and `avx512_vnni`.
fn without_punctuation(name: &str) -> String {
    name.to_lowercase().replace(['.', '_'], "")
}

/// Returns the features that the standard library can detect, each with its answer. A feature of
/// another architecture is listed too, as absent.
fn detected() -> Vec<(&'static str, bool)> {
    macro_rules! features {
        ($architecture:meta, $is_detected:ident: $($name:tt)*) => {[$({
            #[cfg($architecture)]
            let answer = std::arch::$is_detected!($name);
            #[cfg(not($architecture))]
            let answer = false;
            ($name, answer)
        }),*]};
    }
    let x86 = features!(any(target_arch = "x86", target_arch = "x86_64"), is_x86_feature_detected:
        "adx" "aes" "avx" "avx2" "avx512bf16" "avx512bitalg" "avx512bw" "avx512cd" "avx512dq"
        "avx512f" "avx512fp16" "avx512ifma" "avx512vbmi" "avx512vbmi2" "avx512vl" "avx512vnni"
        "avx512vpopcntdq" "avxvnni" "bmi1" "bmi2" "cmpxchg16b" "f16c" "fma" "gfni" "lzcnt" "movbe"
        "pclmulqdq" "popcnt" "rdrand" "rdseed" "sha" "sse" "sse2" "sse3" "sse4.1" "sse4.2" "sse4a"
        "ssse3" "vaes" "vpclmulqdq" "xsave"
    );
    let arm = features!(target_arch = "aarch64", is_aarch64_feature_detected:
        "aes" "asimd" "bf16" "crc" "dotprod" "fcma" "fhm" "fp16" "i8mm" "lse" "neon" "pmull" "rdm"
        "sha2" "sha3" "sve" "sve2"
    );
    // This architecture's come first, since both have `aes`.
    if cfg!(target_arch = "aarch64") {
        [&arm[..], &x86].concat()
    } else {
        [&x86[..], &arm].concat()
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_feature_is_found_by_rusts_name_for_it() {
        let has = |feature| has(&Sysroot("/".into()), feature).unwrap();
        // Linux calls these two `pni` and `cx16`.
        assert_eq!(has("sse3"), is_x86_feature_detected!("sse3"));
        assert_eq!(has("cmpxchg16b"), is_x86_feature_detected!("cmpxchg16b"));
        assert_eq!(has("SSE4_2"), is_x86_feature_detected!("sse4.2"));
        assert!(has("sse2") && !has("neon"));
    }
}
