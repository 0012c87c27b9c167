//! A custom harness that cannot list its tests, so it runs as one job.

fn main() {
    assert_eq!(plain::double(1), 2);
    println!("test main ... ok");
}
