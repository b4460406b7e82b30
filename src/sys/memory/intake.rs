//! Paces the reads from a peer whose bytes cannot be left in the kernel until somebody wants them.
//!
//! h2 reads for as long as there are bytes, and a frame or a field of a few bytes takes hundreds once it is decoded. So a
//! connection reads in turns, which end early enough for the budget to be measured and kept.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use super::budget::{Pressure, is_last_resort, pressure, pressure_after, pressure_on_arrival};

/// How many times its size on the wire a small frame takes in memory.
const EXPANSION: usize = 32;
/// The bytes of one turn, as memory gets shorter.
const LONG_TURN: usize = 128 << 10;
const SHORT_TURN: usize = 16 << 10;
const LAST_TURN: usize = 2 << 10;
/// Without memory, each read waits this long. Reads stop only as a last resort, since they also let replies finish.
const PAUSE: Duration = Duration::from_millis(20);
/// A head beyond this size is not read on without memory. Its buffer would double, and many may do so at once.
const LARGE_HEAD: usize = 16 << 10;

/// Whether more of a head may be waited for. A large one is no probe, so it goes as soon as requests are shed.
pub fn has_room_for_head(unfinished: usize) -> bool {
    pressure_on_arrival() < if unfinished > LARGE_HEAD { Pressure::Full } else { Pressure::Exhausted }
}

#[derive(Default)]
pub struct Intake {
    read_in_turn: usize,
    pause: Option<Pin<Box<Sleep>>>,
}

impl Intake {
    /// Gives how many bytes may be read now. At the end of a turn it is pending once, so that other tasks run.
    /// `unfinished` is how much has come of a head that is not whole.
    pub fn poll_limit(&mut self, cx: &mut Context<'_>, unfinished: usize) -> Poll<usize> {
        let turn = match pressure() {
            Pressure::Ample => LONG_TURN,
            Pressure::Tight | Pressure::Full => SHORT_TURN,
            Pressure::Exhausted => {
                let pause = self.pause.get_or_insert_with(|| Box::pin(sleep(PAUSE)));
                ready!(pause.as_mut().poll(cx));
                if unfinished <= LARGE_HEAD && !is_last_resort() {
                    return Poll::Ready(LAST_TURN);
                }
                self.pause = None;
                return self.poll_limit(cx, unfinished);
            }
        };
        if self.read_in_turn < turn {
            return Poll::Ready(turn);
        }
        self.read_in_turn = 0;
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    pub fn note_read(&mut self, bytes: usize) {
        self.pause = None;
        self.read_in_turn += bytes;
        pressure_after(bytes * EXPANSION);
    }

    pub fn end_turn(&mut self) {
        self.read_in_turn = LONG_TURN;
    }
}
