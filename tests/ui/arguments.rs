#[macro_use]
extern crate hwtest;
hwtest::main!();

#[hw(GPU)]
fn unknown_class() {}

#[hw]
fn no_class() {}

#[hw(CPU)]
#[hw(CUDA)]
fn two_classes() {}

#[gpu(count = 0)]
fn no_gpus() {}

#[gpu(cores = 40)]
fn unknown_argument() {}

#[test]
#[timeout("30")]
fn no_unit() {}

#[test]
#[tags("slow")]
fn quoted_tag() {}

#[test]
#[preserve("../trace.json")]
fn outside() {}
