fn main() {
    assert_eq!(plain::double(1), 2);
    println!("test main ... ok");
}
