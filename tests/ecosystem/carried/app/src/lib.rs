/// ```
/// assert_eq!(app::answer(), 42);
/// ```
pub fn answer() -> i32 {
    native::answer()
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    static TURN: Mutex<()> = Mutex::new(());

    #[test]
    fn first() {
        drop(TURN.lock());
    }

    #[test]
    fn second() {
        drop(TURN.lock());
    }
}
