//! Serializes messages into frames. A frame is two magic bytes, a little-endian `u32` length, and
//! the message in postcard's format.

use std::io;

use postcard::ser_flavors::Flavor;
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAGIC: [u8; 2] = [0xf7, b'p'];
/// The size of the magic bytes plus the length.
const HEADER_SIZE: usize = 6;

/// Serializes one message into a new frame.
pub fn framed(message: &impl Serialize) -> Vec<u8> {
    let mut frame = Vec::new();
    encode(message, &mut frame);
    frame
}

/// Appends the message's frame to `frames`.
pub fn encode(message: &impl Serialize, frames: &mut Vec<u8>) {
    frames.extend_from_slice(&[MAGIC[0], MAGIC[1], 0, 0, 0, 0]);
    let start = frames.len();
    postcard::serialize_with_flavor(message, Append(frames)).expect("a message's paths are UTF-8");
    let length = u32::try_from(frames.len() - start).expect("a message has under 4 GiB");
    frames[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

/// A postcard output that appends to a `Vec`. postcard's own outputs go through iterators, which
/// are slow in an unoptimized build.
struct Append<'a>(&'a mut Vec<u8>);

impl Flavor for Append<'_> {
    type Output = ();

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// The error for bytes that are not a valid frame of the expected message type.
#[derive(Clone, Debug, thiserror::Error)]
#[error("something else wrote to the harness's pipe")]
pub struct Garbled;

/// Buffers the bytes read from a pipe, and decodes them into messages.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    /// How many bytes at the start of `bytes` have already been consumed.
    taken: usize,
}

impl Inbox {
    /// Creates an inbox that does not allocate again while it holds at most `bytes` bytes.
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), taken: 0 }
    }

    /// Buffers the result of one successful `read`. Returns `false` at end of file.
    pub fn fill(
        &mut self,
        mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<bool> {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        let mut chunk = [0; 16 << 10];
        loop {
            match read(&mut chunk) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                count => {
                    let count = count?;
                    self.bytes.extend_from_slice(&chunk[..count]);
                    return Ok(count > 0);
                }
            }
        }
    }

    /// Returns the next frame, if it has arrived completely.
    fn frame(&self) -> Result<Option<&[u8]>, Garbled> {
        let bytes = &self.bytes[self.taken..];
        match *bytes {
            [first, second, ..] if first != MAGIC[0] || second != MAGIC[1] => Err(Garbled),
            [_, _, a, b, c, d, ..] => {
                Ok(bytes
                    .get(..HEADER_SIZE.saturating_add(u32::from_le_bytes([a, b, c, d]) as usize)))
            }
            _ => Ok(None),
        }
    }

    /// Removes and decodes the next message, if it has arrived completely.
    pub fn take<M: DeserializeOwned>(&mut self) -> Result<Option<M>, Garbled> {
        let Some(frame) = self.frame()? else { return Ok(None) };
        let message = match postcard::take_from_bytes(&frame[HEADER_SIZE..]) {
            Ok((message, [])) => Ok(Some(message)),
            _ => Err(Garbled),
        };
        self.taken += frame.len();
        message
    }

    /// Decodes the start of the next message as an `M`, without removing the message.
    pub(crate) fn peek<M: DeserializeOwned>(&self) -> Option<M> {
        postcard::from_bytes(&self.frame().ok()??[HEADER_SIZE..]).ok()
    }

    /// Moves the next message to the end of `other`, without decoding it.
    pub(crate) fn pass_to(&mut self, other: &mut Self) {
        if let Ok(Some(frame)) = self.frame() {
            if other.bytes.len() + frame.len() > other.bytes.capacity() {
                other.bytes.drain(..std::mem::take(&mut other.taken));
            }
            other.bytes.extend_from_slice(frame);
            self.taken += frame.len();
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.taken == self.bytes.len()
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.taken = 0;
    }

    /// Reads from `source` until a message is complete. Returns `None` at end of file.
    pub fn wait<M: DeserializeOwned>(
        &mut self,
        mut source: impl io::Read,
    ) -> io::Result<Option<M>> {
        loop {
            match self.take().map_err(io::Error::other)? {
                None if self.fill(|buffer| source.read(buffer))? => {}
                message => return Ok(message),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn messages_arrive_whole_however_the_bytes_are_split() {
        let sent = [(7, "é\n".to_owned()), (u64::MAX, "x".repeat(300)), (0, String::new())];
        let mut bytes = Vec::new();
        sent.iter().for_each(|message| encode(message, &mut bytes));
        for size in 1..bytes.len() {
            let (mut inbox, mut received) = (Inbox::default(), Vec::<(u64, String)>::new());
            for mut chunk in bytes.chunks(size) {
                assert!(inbox.fill(|buffer| chunk.read(buffer)).unwrap());
                received.extend(std::iter::from_fn(|| inbox.take().unwrap()));
            }
            assert_eq!(received, sent);
        }
    }

    #[test]
    fn stray_bytes_and_a_message_of_another_type_are_errors() {
        for start in ["hello", ""] {
            let mut bytes = start.into();
            encode(&(1u8, 2u8), &mut bytes);
            assert!(Inbox { bytes, taken: 0 }.take::<u8>().is_err());
        }
    }
}
