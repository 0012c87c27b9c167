#[macro_use]
extern crate hwtest;
hwtest::main!();

#[test]
async fn no_runtime() {}

#[test]
fn no_values(_size: usize) {}

#[test]
#[params(size = [1])]
fn no_argument() {}

#[test]
fn no_types<T>() {}

#[test]
#[should_panic]
fn returns() -> Result<(), ()> {
    Ok(())
}

#[probe]
fn no_fact() {}
