//! A client's bytes, and where it pauses between them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use arbitrary::{Result, Unstructured};
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::WriteHalf;

#[derive(Default)]
pub struct Pieces {
    pub bytes: Vec<u8>,
    /// For each position at which the client stops, whether it stops for long.
    cuts: BTreeMap<usize, bool>,
}

impl Pieces {
    pub fn push(&mut self, bytes: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(bytes.as_ref());
    }

    /// Pauses behind the bytes so far, one time in `rarity`.
    pub fn maybe_cut(&mut self, input: &mut Unstructured, rarity: u8) -> Result<()> {
        if input.ratio(1, rarity)? {
            self.cuts.insert(self.bytes.len(), input.ratio(2, 3)?);
        }
        Ok(())
    }

    pub fn cut_anywhere(&mut self, input: &mut Unstructured) -> Result<()> {
        for _ in 0..input.int_in_range(0..=4)? {
            self.cuts.insert(input.int_in_range(0..=self.bytes.len())?, input.ratio(1, 3)?);
        }
        Ok(())
    }

    /// Takes out the pauses before any empty lines at the end.
    pub fn hurry_last_lines(&mut self) {
        let end = self.bytes.trim_ascii_end().len();
        self.cuts.retain(|position, _| *position < end);
    }

    fn pieces(&self) -> impl Iterator<Item = (&[u8], Option<bool>)> {
        let cuts = self.cuts.range(1..self.bytes.len().max(1)).map(|(end, is_long)| (*end, Some(*is_long)));
        let mut start = 0;
        cuts.chain([(self.bytes.len(), None)])
            .map(move |(end, pause)| (&self.bytes[std::mem::replace(&mut start, end)..end], pause))
    }

    /// With `will_close`, the last bytes wait in the kernel for the FIN, so that a busy machine cannot part the two.
    pub async fn send(&self, writer: &mut WriteHalf<'_>, long_pause: Duration, will_close: bool) {
        for (piece, pause) in self.pieces() {
            if pause.is_none() && will_close {
                socket2::SockRef::from(writer.as_ref()).set_tcp_cork(true).unwrap();
            }
            if writer.write_all(piece).await.is_err() {
                return;
            }
            if let Some(is_long) = pause {
                tokio::time::sleep(if is_long { long_pause } else { Duration::from_millis(1) }).await;
            }
        }
    }
}

impl fmt::Debug for Pieces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (piece, pause) in self.pieces() {
            let pause =
                pause.map_or("", |is_long| if is_long { " and a long pause" } else { " and a pause" });
            write!(f, "\n  {}{pause}", shown(piece))?;
        }
        Ok(())
    }
}

/// The bytes in quotes, without the middle of a long run.
pub fn shown(bytes: &[u8]) -> String {
    const EDGE: usize = 700;
    match bytes.len().checked_sub(2 * EDGE) {
        Some(hidden) => {
            format!("{} ({hidden} more) {}", shown(&bytes[..EDGE - 1]), shown(&bytes[EDGE + hidden..]))
        }
        None => format!("\"{}\"", bytes.escape_ascii()),
    }
}
