//! Reading `hwtest.toml` through `--config`, also with a byte order mark and CRLF line endings.

use support::Sandbox;

const SUITE: &str = env!("CARGO_BIN_EXE_scale");

const CONFIG: &str = r#"
timeout = "200ms"
[env]
TROUBLE = "hang"
[tiers.quick]
include = ["^store::(large|put::2.)"]
exclude-tags = ["slow"]
add-tags = ["smoke"]
[[quarantine]]
match = "crashes"
reason = "a segfault"
[[quarantine]]
match = "odd"
when = "gpu"
reason = "only with a GPU"
"#;

#[test]
fn a_copied_binary_obeys_its_config_however_that_was_saved() {
    for text in [CONFIG.to_owned(), format!("\u{feff}{}", CONFIG.replace('\n', "\r\n"))] {
        let sandbox = Sandbox::default();
        let binary = sandbox.install(SUITE, "copy");
        sandbox.write("c.toml", text);
        let run = |words| sandbox.run(&binary, &format!("--config c.toml {words}"));
        assert_eq!(run("--list --tier quick").listed().len(), 10);
        assert_eq!(run("--list --tag smoke").listed().len(), 10);
        run("--tier quik").failed().says("no tier `quik` in c.toml; did you mean `quick`?");
        run("crashes --deny skipped").passed().says("ignored, quarantined: a segfault");
        run("crashes --include-ignored --timeout 60s").failed().says("SIGSEGV");
        run("odd").failed();
        run("hangs").failed().says("timed out after 200ms");
    }
}
