//! Re-exports the attribute macros of `hwtest-macros`, and holds their documentation.

/// Marks a function as a test, like the built-in `#[test]`. hwtest's other test attributes also
/// mark the function as a test, so this one is optional next to them.
///
/// The function returns `()` or any [`Termination`](std::process::Termination). `#[ignore]`,
/// `#[should_panic]` and `#[cfg]` work as usual. An `async fn` also needs the attribute of an async
/// runtime, such as `#[tokio::test]`.
///
/// hwtest's attributes may stand above or below other crates' test attributes, and the test runs
/// once. Only `params`, `types`, `trials` and `agree` cannot stand below the built-in `#[test]`,
/// which refuses their signatures. Clippy does not recognize such a function as a test unless it is
/// in a `#[cfg(test)]` module.
///
/// ```
/// #[hwtest::test]
/// fn parses() -> Result<(), std::num::ParseIntError> {
///     "7".parse::<u8>().map(drop)
/// }
/// ```
pub use hwtest_macros::test;

/// Sets the test's hardware class, by which `--hw-classification` selects tests: `GENERIC`,
/// `ACCELERATOR`, `CPU`, `CUDA`, `ROCM`, `MPS`, `XPU`, `NPU` or `TPU`.
///
/// A class is only a label. It never makes a test skip.
///
/// ```
/// #[hwtest::hw(GENERIC)]
/// fn store_round_trip() {}
/// ```
pub use hwtest_macros::hw;

/// Leases (reserves) accelerators for the test, and hides all others from it. The test is skipped
/// if the machine has no suitable devices.
///
/// All leased devices are from one vendor. A vendor's class, such as `#[hw(CUDA)]`, restricts the
/// lease to that vendor. A test with no class of its own gets the class `ACCELERATOR`.
///
/// | Argument | Meaning |
/// |---|---|
/// | `count = 2` | The number of devices, or `all`. The default is 1. |
/// | `when = "instinct"` | A condition that each device must meet. |
/// | `shared` | Other `shared` tests may use the same device at the same time. |
/// | `memory = "4GiB"` | The device memory needed. Tests share a device while their budgets fit. |
/// | `from = adapters` | Leases the devices of this [`#[provider]`](macro@crate::provider). |
/// | `each` | Makes one instance of the test for each suitable device model. |
/// | `also_cpu` | Adds an instance `::cpu`, of class `CPU`, with no lease and with masks that hide the vendors' GPUs. |
///
/// The attribute adds the tag `gpu`. An inherited class `GENERIC` or `CPU` also becomes
/// `ACCELERATOR`. `count = all` takes the devices of the vendor that has the most. See
/// [leases](crate::details::machines#leases) for how tests wait for devices and share them.
///
/// ```
/// #[hwtest::gpu(count = 2, when = "instinct and memory >= 40GiB")]
/// fn copies_between_peers() {}
///
/// #[hwtest::gpu(each, also_cpu, memory = "4GiB")]
/// fn adds() {} // adds::cpu, adds::NVIDIA_H100, ...
///
/// #[hwtest::gpu(count = all)] // every suitable device, and at least one
/// fn reduces_across_devices() {}
///
/// #[hwtest::gpu(none)] // no device, whatever its module says
/// fn parses() {}
/// ```
pub use hwtest_macros::gpu;

/// Sets or unsets environment variables before the test's process starts.
///
/// `prepend` and `append` add an entry to a list such as `PATH`. With `when`, the changes apply
/// only where that condition holds.
///
/// ```
/// #[hwtest::env("XLA_X=1", unset = "XLA_FLAGS", prepend = "PATH=/opt/xla/bin")]
/// #[hwtest::env("HSA_XNACK=1", when = "instinct")]
/// fn matmul() {}
/// ```
pub use hwtest_macros::env;

/// Runs the test once in each of several named environments. Each variant becomes a separate
/// instance of the test.
///
/// The variant `default` changes no variables. The list may also contain constants made by
/// [`variant!`](crate::variant).
///
/// ```
/// #[hwtest::variants(default, eager("XLA_USE_EAGER_DEBUG_MODE=1", unset = "XLA_FLAGS"))]
/// fn add() {} // add::default and add::eager
/// ```
pub use hwtest_macros::variants;

/// Marks a function that generates tests at run time. Each returned `Trial` becomes a test with the
/// trial's name, in the function's module. The function's other attributes apply to every trial.
///
/// ```
/// use hwtest::libtest_mimic::Trial;
///
/// #[hwtest::trials]
/// fn sizes() -> Vec<Trial> {
///     (1..4).map(|size| Trial::test(format!("size_{size}"), || Ok(()))).collect()
/// }
/// ```
#[cfg(feature = "trials")]
pub use hwtest_macros::trials;

/// Skips the test unless a condition on the machine's [facts](crate::fact) holds. The optional
/// `reason` is shown with the skip.
///
/// ```
/// #[hwtest::requires("rocm >= 7.0 and not container")]
/// #[hwtest::requires("ptrace", reason = "set kernel.yama.ptrace_scope to 0")]
/// fn attaches() {}
/// ```
pub use hwtest_macros::requires;

/// Marks the test as an expected failure: it should fail, crash or time out. If it passes, the pass
/// is reported as a failure, unless you add `strict = false`.
///
/// `when` limits the expectation to a condition, which is evaluated against the test's leased
/// devices. With `matches`, a failure is expected only if its message or output matches that regex.
///
/// Only a failure of the test's body is expected: a test whose body never began still fails. A
/// panic in another thread counts only if the test passes it on, as `join().unwrap()` does, or if
/// `matches` matches it.
///
/// ```
/// #[hwtest::gpu]
/// #[hwtest::xfail(when = "apu", reason = "no counters on APUs", matches = "NOT_SUPPORTED")]
/// fn counts() {}
/// ```
pub use hwtest_macros::xfail;

/// Adds tags to the test. `--tag` and tiers select tests by tag, and CTest gets the tags as labels.
///
/// ```
/// #[hwtest::tags(slow, sampling)]
/// fn samples() {}
/// ```
pub use hwtest_macros::tags;

/// Sets the test's time limit. When the limit is reached, the test and all processes that it
/// started are killed. The time counts from the start of the test's body.
///
/// The clock stands still while the test waits for a probe.
///
/// ```
/// #[hwtest::timeout("1m 30s")]
/// fn converges() {}
/// ```
pub use hwtest_macros::timeout;

/// Makes the test occupy this many of the run's `--test-threads` (at most all of them), so that
/// fewer tests run at the same time. An [`#[mpi]`](macro@crate::mpi) test occupies at least one per
/// rank.
///
/// ```
/// #[hwtest::cpus(4)]
/// fn compiles_in_parallel() {}
/// ```
pub use hwtest_macros::cpus;

/// Retries a failed test up to this many times, each in a fresh process. A test that passes on a
/// retry is reported as flaky.
///
/// ```
/// #[hwtest::retries(2)]
/// fn connects() {}
/// ```
pub use hwtest_macros::retries;

/// Runs the test while no other test runs. With a lock name, excludes only the tests that name the
/// same lock. Both forms hold across all hwtest runs on the machine.
///
/// ```
/// #[hwtest::exclusive("port 29500")]
/// fn listens() {}
/// ```
pub use hwtest_macros::exclusive;

/// Runs the test in a process of its own. With `main_thread`, the test also runs on that process's
/// main thread.
///
/// ```
/// #[hwtest::isolated(main_thread)]
/// fn opens_a_window() {}
/// ```
pub use hwtest_macros::isolated;

/// Runs the test after the named tests, and skips it unless they pass.
///
/// If a dependency has the same variant as this test, only the instances of that variant count.
/// Paths are relative to the test's module. They are resolved as text, so they may name private
/// functions.
///
/// Likewise, an instance on the same kind of device is preferred. A name filter, `--match` or
/// `--variant` selects the dependencies too. `--skip` and the class, tag and tier filters are never
/// overridden, so the dependent test then skips.
///
/// ```
/// #[hwtest::test]
/// fn builds() {}
///
/// #[hwtest::depends_on(builds)]
/// fn runs() {}
/// ```
pub use hwtest_macros::depends_on;

/// Parameterizes the test: it gets one instance for each combination of argument values.
///
/// The values come from any `IntoIterator` expression, which must give the same values in every
/// process. An instance is named after each value's `Display` output, or else its `Debug` output.
/// Use [`Param`](crate::Param) to give a value another name, or to skip it.
///
/// On an inline module, the attribute applies to each test in the module that has those arguments.
///
/// In a name, every character but letters, digits, `.`, `-` and `_` becomes `_`. If that makes two
/// names equal, their symbols are spelled out, as in `a_slash_b`. Two selected instances with one
/// name are an error. Types and values appear in the order of the signature, and their names are
/// also tags, as are those of variants and devices. An empty list gives one skip.
///
/// The expression is evaluated when the run is planned, and again in the worker. A worker keeps the
/// remaining values of a long `Vec`; any other list is made anew for each instance, which is cheap
/// for a range. For an attribute on a module, names are looked up where each test stands.
///
/// ```
/// #[hwtest::params(size = [1, 1024], unit = ["B", "KiB"])]
/// fn allocates(size: usize, unit: &str) {} // allocates::1::B, allocates::1::KiB, ...
/// ```
pub use hwtest_macros::params;

/// Runs a generic test once for each listed type.
///
/// On an inline module, the attribute applies to each test in the module that has those generic
/// parameters.
///
/// ```
/// #[hwtest::types(T = [u8, String])]
/// fn has_a_default<T: Default>() {} // has_a_default::u8 and has_a_default::String
/// ```
pub use hwtest_macros::types;

/// Runs the test on several ranks under the MPI launcher. The test passes only if every rank
/// passes.
///
/// If MPI is not installed, the test is skipped, or with `optional` runs as a single process.
/// `ranks = [2, 4]` makes one instance for each number of ranks.
///
/// The body runs on the main thread of each rank. The attribute adds the tag `mpi`, and output is
/// labelled `[rank 1]`. The launcher must succeed too. When one rank fails or skips, the others get
/// a second to finish. On Linux a rank also fails if it blocks for a second while it unwinds, as
/// rsmpi does in `MPI_Finalize`, even if it would catch the panic later. A signal checks for that,
/// and can interrupt a call such as `poll`. Any other hang needs a time limit.
///
/// Ranks on other nodes get the suite's and the test's variables, and those of the caller that
/// their node lacks. The lease holds only on the node that runs hwtest, also under `srun`. Unless
/// your own variables say otherwise, Open MPI may run as root and with more ranks than cores, and
/// does not bind ranks; and Slurm's steps may overlap, so that tests in one allocation do not
/// queue.
///
/// ```
/// #[hwtest::mpi(ranks = 2)]
/// fn all_reduces() {}
/// ```
pub use hwtest_macros::mpi;

/// Keeps these files from the test's [`dir`](crate::dir) even if the test passes. `*` matches any
/// characters within one path component.
///
/// The files replace those that the last run kept.
///
/// ```
/// #[hwtest::preserve("trace.json", "logs/*.txt")]
/// fn traces() {}
/// ```
pub use hwtest_macros::preserve;

/// Runs the test in a process of its own under a wrapper command, such as Valgrind.
///
/// The command is split into words as in a shell. A non-zero exit code fails the test. The `--wrap`
/// flag overrides this attribute.
///
/// ```
/// #[hwtest::requires("exe(valgrind)")]
/// #[hwtest::wrap("valgrind -q --error-exitcode=9")]
/// fn frees_its_buffers() {}
/// ```
pub use hwtest_macros::wrap;

/// Checks that the test returns the same numbers, within a tolerance, on every device, in every
/// variant and with every number of MPI ranks.
///
/// The test returns a [number](crate::Number), or a slice, array or vector of numbers, optionally
/// inside a `Result` or an `Option`. An extra instance named `::agreement` runs after the others,
/// and fails unless every pair of results is close. It is skipped if there are fewer than two
/// results.
///
/// The attribute takes the same arguments as [`assert_close!`](crate::assert_close), but they must
/// be constants.
///
/// ```
/// #[hwtest::gpu(each, also_cpu)]
/// #[hwtest::variants(default, eager("XLA_EAGER=1"))]
/// #[hwtest::agree(ulps = 8)]
/// fn softmax() -> Vec<f32> {
///     vec![0.25; 4]
/// }
/// ```
pub use hwtest_macros::agree;

/// Defines a custom fact, named after the function, for use in conditions and
/// [`fact`](crate::fact).
///
/// The function returns a `bool`, a number, a string or a [`Version`](crate::Version). `None` means
/// that the fact is absent, and an `Err` fails the tests that need the fact. The function runs
/// once, in a child process, and only if a selected test needs the fact.
///
/// A probe hides a built-in fact of the same name.
///
/// ```
/// #[hwtest::probe]
/// fn papi() -> Option<hwtest::Version> {
///     hwtest::Version::find(&std::fs::read_to_string("/opt/papi/VERSION").ok()?)
/// }
///
/// #[hwtest::requires("papi >= 7")]
/// fn counts() {}
/// ```
pub use hwtest_macros::probe;

/// Marks a function that lists devices for `#[gpu(from = ..)]` to lease.
///
/// The function returns a `Vec` of [`Device`](crate::Device), optionally inside a `Result`. Like a
/// [`#[probe]`](macro@crate::probe), it runs once, in a child process, and only if it is needed.
///
/// The function's name holds in the whole binary. A provider in a library is named by its path, or
/// imported. In its tests' conditions, a fact that none of its devices has is an error. The
/// caller's masks do not apply to its devices. Devices with one PCI address share one lock, and the
/// test gets `DRI_PRIME` for that address; a device without one is identified by the provider's
/// name and its id.
///
/// ```
/// #[hwtest::provider]
/// fn boards() -> Vec<hwtest::Device> {
///     vec![hwtest::Device::new("usb-1").with_fact("fpu", true).with_env("PORT", "/dev/ttyUSB1")]
/// }
///
/// #[hwtest::gpu(from = boards, when = "fpu")]
/// fn divides() {}
/// ```
pub use hwtest_macros::provider;

/// Marks a function that wraps every test in its module and submodules. The function runs on the
/// test's thread, and the hooks of outer modules run first.
///
/// Calling `test` runs the test, and returns even if the test fails or skips. The test fails if the
/// function panics or never calls `test`.
///
/// A panic, crash or timeout in the function is not covered by `#[should_panic]` or `#[xfail]`. The
/// test's time limit starts with the call of `test`. A `skip!` after that call turns a pass into a
/// skip, and changes no other result.
///
/// ```
/// # fn open_buffers() -> usize { 0 }
/// #[hwtest::around_each]
/// fn leaks_nothing(test: impl FnOnce()) {
///     let before = open_buffers();
///     test();
///     assert_eq!(open_buffers(), before);
/// }
/// ```
pub use hwtest_macros::around_each;

/// Marks a function that runs once, before the first test.
///
/// The function returns `()`, or name-value pairs to export to the tests as environment variables,
/// optionally inside a `Result`. Its process stays alive until the teardown, so it can keep a
/// server running.
///
/// Set-up functions run in the order of the source, and only if a test will run. Under nextest each
/// test is a run of its own.
///
/// ```
/// #[hwtest::run_setup]
/// fn serve() -> std::io::Result<[(&'static str, String); 1]> {
///     let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
///     let address = listener.local_addr()?.to_string();
///     std::thread::spawn(move || listener.incoming().for_each(drop));
///     Ok([("STORE_ADDRESS", address)])
/// }
/// ```
pub use hwtest_macros::run_setup;

/// Marks a function that runs once, after the last test, even after a failure or Ctrl-C. The
/// function sees the environment variables that [`#[run_setup]`](macro@crate::run_setup) exported.
///
/// Teardown functions run last to first, in the set-up's process, or in a new one if that has died.
///
/// ```
/// #[hwtest::run_teardown]
/// fn clean() -> std::io::Result<()> {
///     std::env::var_os("CACHE").map_or(Ok(()), std::fs::remove_dir_all)
/// }
/// ```
pub use hwtest_macros::run_teardown;

/// Sets default attributes for all tests in the enclosing file module or crate. For an inline
/// module, put the attributes on the module instead.
///
/// For `hw`, `gpu`, `variants`, `timeout`, `retries`, `cpus`, `mpi` and `wrap`, the setting closest
/// to the test wins. `env` is merged by variable name, and a variant's value comes last. `tags`,
/// `requires`, `xfail`, `depends_on`, `preserve` and `exclusive` locks accumulate.
///
/// ```
/// hwtest::defaults! {
///     #[hw(GENERIC)]
///     #[timeout("30s")]
/// }
/// ```
pub use hwtest_macros::defaults;

/// Creates a [`Variant`](crate::Variant) constant, so that several tests or files can use the same
/// environment in [`#[variants]`](macro@crate::variants).
///
/// ```
/// const EAGER: hwtest::Variant = hwtest::variant!(eager("XLA_USE_EAGER_DEBUG_MODE=1"));
/// ```
pub use hwtest_macros::variant;
