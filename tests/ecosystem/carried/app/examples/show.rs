fn main() {
    print!("example {}", app::answer());
}
