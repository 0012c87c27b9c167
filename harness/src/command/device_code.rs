//! Detects whether an executable contains code for a given GPU, for
//! `Command::skip_without_device_code`. When that cannot be determined, the test runs.

use std::path::Path;

use hwtest_runtime::model::Device;
use hwtest_runtime::sys;
use hwtest_runtime::worker::context;

/// Skips the test unless `program` has code for every leased device. `gfx_override` is the value of
/// `HSA_OVERRIDE_GFX_VERSION`.
#[track_caller]
pub(super) fn skip_without(program: &Path, lease: &[Device], gfx_override: Option<&str>) {
    let Ok(binary) = std::fs::read(program) else { return };
    for arch in lease.iter().filter_map(|device| device.arch.as_deref()) {
        let overridden = gfx_override.filter(|_| arch.starts_with("gfx")).and_then(target_of);
        let arch = overridden.as_deref().unwrap_or(arch);
        let number = arch
            .strip_prefix("sm_")
            .and_then(|digits| digits.trim_end_matches(char::is_alphabetic).parse().ok());
        let runs = match number {
            Some(number) => runs_on_nvidia(&binary, number),
            None => !arch.starts_with("gfx") || runs_on_amd(&binary, arch),
        };
        if !runs {
            let name = program.file_name().unwrap_or_default().display();
            context::skip(format!("needs code for {arch} in `{name}`, found none"));
        }
    }
}

/// Converts a value of `HSA_OVERRIDE_GFX_VERSION` to an architecture: `10.3.0` makes every AMD
/// device load the code for `gfx1030`.
fn target_of(version: &str) -> Option<String> {
    match *version.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u32>>>()? {
        [major, minor, step] => Some(format!("gfx{major}{minor:x}{step:x}")),
        _ => None,
    }
}

/// Whether `binary` has code for an AMD architecture. Offload bundles name their targets as text,
/// such as `amdgcn-amd-amdhsa--gfx90a:xnack+`.
fn runs_on_amd(binary: &[u8], arch: &str) -> bool {
    const TRIPLE: &[u8] = b"amdgcn-amd-amdhsa--";
    let serves = |at: usize| {
        let rest = &binary[at + TRIPLE.len()..];
        let length =
            rest.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'-').count();
        let target = String::from_utf8_lossy(&rest[..length]);
        // `gfx10-3-generic` runs on gfx103x, and `gfx11-generic` on gfx11xx. The gfx9 family is
        // split between two generic targets.
        match target.strip_suffix("-generic") {
            Some("gfx9-4") => arch.starts_with("gfx94") || arch == "gfx950",
            Some("gfx9") => arch.starts_with("gfx90") && !matches!(arch, "gfx908" | "gfx90a"),
            Some(family) => arch.starts_with(&family.replace('-', "")),
            None => target == arch,
        }
    };
    // A compressed bundle hides its targets, and SPIR-V can be compiled for any target.
    let is_opaque = [b"CCOB\x01\0".as_slice(), b"CCOB\x02\0", b"CCOB\x03\0", b"amdgcnspirv"]
        .iter()
        .any(|mark| sys::find(binary, mark).is_some());
    is_opaque || sys::find_all(binary, TRIPLE).any(serves)
}

/// Whether `binary` has code for an NVIDIA architecture. `device` is 90 for `sm_90`.
///
/// A fat binary is a 16-byte header followed by entries. Each entry has its kind at byte 0, its
/// header size at 4, its payload size at 8, and its architecture at 28.
fn runs_on_nvidia(binary: &[u8], device: u64) -> bool {
    const START: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
    const PTX: u64 = 1;
    let serves = |start: usize| {
        let fat = &binary[start..];
        let mut entries = fat.get(16..)?.get(..read_le(fat, 8, 8)? as usize)?;
        loop {
            let (kind, arch) = (read_le(entries, 0, 2)?, read_le(entries, 28, 4)?);
            // The driver can compile PTX for any later GPU. Machine code runs only within its major
            // version.
            if arch <= device && (kind == PTX || arch / 10 == device / 10) {
                return Some(());
            }
            let size = read_le(entries, 4, 4)?.max(32).checked_add(read_le(entries, 8, 8)?)?;
            entries = entries.get(size as usize..)?;
        }
    };
    sys::find_all(binary, &START).any(|start| serves(start).is_some())
}

/// Reads a little-endian integer of `size` bytes at offset `at`.
fn read_le(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    Some(bytes.get(at..at + size)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fat_binary(entries: &[(u8, u8)]) -> Vec<u8> {
        let mut bytes = b"junk\x50\xed\x55\xba\x01\0\x10\0".to_vec();
        bytes.extend((72 * entries.len() as u64).to_le_bytes());
        for &(kind, arch) in entries {
            let mut entry = [0; 72];
            (entry[0], entry[4], entry[8], entry[28]) = (kind, 64, 8, arch);
            bytes.extend(entry);
        }
        bytes
    }

    #[test]
    fn machine_code_serves_its_major_version_and_ptx_all_later_ones() {
        let binary = fat_binary(&[(2, 80), (1, 100)]);
        assert_eq!(
            [75, 80, 86, 90, 120].map(|gpu| runs_on_nvidia(&binary, gpu)),
            [false, true, true, false, true]
        );
        assert!(!runs_on_nvidia(&binary[..40], 80));
    }

    #[test]
    fn an_amd_bundle_serves_its_exact_targets_and_its_generic_families() {
        let binary =
            b"hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+\0hipv4-amdgcn-amd-amdhsa--gfx11-generic\0";
        let archs = ["gfx90a", "gfx90", "gfx942", "gfx1151"];
        assert_eq!(archs.map(|arch| runs_on_amd(binary, arch)), [true, false, false, true]);
        let archs = ["gfx906", "gfx90a", "gfx942", "gfx950"];
        assert_eq!(
            archs.map(|arch| runs_on_amd(b"amdgcn-amd-amdhsa--gfx9-4-generic", arch)),
            [false, false, true, true]
        );
        assert_eq!(
            archs.map(|arch| runs_on_amd(b"amdgcn-amd-amdhsa--gfx9-generic", arch)),
            [true, false, false, false]
        );
        assert_eq!(
            ["10.3.0", "9.0.10", "11"].map(target_of),
            [Some("gfx1030".into()), Some("gfx90a".into()), None]
        );
    }
}
