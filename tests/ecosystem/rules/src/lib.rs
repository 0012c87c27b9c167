/// ```
/// assert!(gated::backend().is_some());
/// ```
pub fn backend() -> Option<String> {
    std::env::var("BACKEND").ok()
}

#[cfg(test)]
mod tests {
    static PORT: std::sync::Mutex<u16> = std::sync::Mutex::new(0);

    fn use_the_port() {
        let _port = PORT.try_lock().expect("no other test has it");
        std::thread::sleep(std::time::Duration::from_millis(30));
    }

    #[test]
    fn fails_on_gl() {
        assert_eq!(super::backend().unwrap(), "vulkan");
    }

    #[test]
    fn needs_a_gpu() {
        panic!("it has run without one");
    }

    #[test]
    fn one_at_a_time_a() {
        use_the_port();
    }

    #[test]
    fn one_at_a_time_b() {
        use_the_port();
    }
}
