//! Captures a test's output in bounded memory, by keeping its start and its end.

/// How many bytes are kept at each end of a test's output.
const BYTES_PER_END: usize = 512 << 10;

/// A buffer that keeps the first and the last bytes written to it, and counts the rest.
pub struct Capture {
    /// How many bytes to keep at each end.
    end: usize,
    head: Vec<u8>,
    /// The latest bytes. The buffer grows to twice `end` before it is trimmed, so that each byte is
    /// moved only once.
    tail: Vec<u8>,
    total: u64,
}

impl Default for Capture {
    fn default() -> Self {
        Self::keeping(BYTES_PER_END)
    }
}

impl Capture {
    /// Creates a buffer that keeps the first `end` bytes and the last `end` bytes.
    pub fn keeping(end: usize) -> Self {
        Self { end, head: Vec::new(), tail: Vec::new(), total: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(self.end - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(tail);
        if self.tail.len() > 2 * self.end {
            self.tail.drain(..self.tail.len() - self.end);
        }
    }

    /// Returns the captured text, with a marker where bytes were dropped, and empties the buffer.
    pub fn take(&mut self) -> String {
        if self.total == 0 {
            return String::new();
        }
        let Self { mut head, tail, total, .. } = std::mem::replace(self, Self::keeping(self.end));
        let tail = &tail[tail.len().saturating_sub(self.end)..];
        let cut = total - (head.len() + tail.len()) as u64;
        if cut > 0 {
            head.extend(format!("\n[... {cut} bytes of output cut ...]\n").bytes());
        }
        head.extend_from_slice(tail);
        String::from_utf8_lossy(&head).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_within_the_limit_is_whole_even_with_a_character_across_the_seam() {
        let text = format!("x{}", "é".repeat(BYTES_PER_END - 1));
        let mut capture = Capture::default();
        text.as_bytes().chunks(1001).for_each(|chunk| capture.push(chunk));
        assert!(capture.take() == text);
        assert_eq!(capture.take(), "");
    }

    #[test]
    fn the_cut_is_stated_exactly() {
        let mut capture = Capture::default();
        for (byte, count) in [(b'h', BYTES_PER_END), (b'-', 3_000_000), (b't', BYTES_PER_END)] {
            vec![byte; count].chunks(60_000).for_each(|chunk| capture.push(chunk));
        }
        assert_eq!(
            capture.take().trim_matches(['h', 't']),
            "\n[... 3000000 bytes of output cut ...]\n"
        );
    }
}
