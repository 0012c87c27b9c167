fn main() {
    print!("{}", app::answer());
}
