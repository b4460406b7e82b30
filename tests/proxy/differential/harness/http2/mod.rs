//! HTTP/2 connections. Each request is served once and whole, or refused in a way that lets its client send it again.

mod script;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::{join, join_all};
use script::Call;
pub use script::Script;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::frames::*;
use super::pieces::shown;
use super::rig::{Counted, PATIENCE, Rig, Verdict, require};
use super::witness::{Seen, reply_to, tame};

const REFUSED_STREAM: u32 = 7;

/// What the client has received on one stream.
#[derive(Default)]
struct Answer {
    body: Vec<u8>,
    is_whole: bool,
    reset: Option<u32>,
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, whole: {}, reset: {:?}", shown(&self.body), self.is_whole, self.reset)
    }
}

#[derive(Debug)]
struct Story<'a> {
    script: &'a Script,
    answers: BTreeMap<u32, Answer>,
    /// The last stream that the proxy's GOAWAY has promised to serve, and its error code.
    goaway: Option<(u32, u32)>,
    has_hung: bool,
}

/// Plays all scripts at once, and panics at the first broken rule. `is_leaving` says that the proxy may send GOAWAY.
pub async fn check(rig: &mut Rig, scripts: &[Script], long_pause: Duration, is_leaving: bool) {
    let mut plays = Vec::new();
    for script in scripts {
        let (client, stream) = rig.connect().await;
        plays.push(async move { (client, play(script, stream, long_pause).await) });
    }
    let stories = join_all(plays).await;
    rig.settle().await;
    for (client, story) in stories {
        rig.judge(&client, &story, |seen, counted| story.judge(seen, counted, is_leaving)).await;
    }
}

async fn play(script: &Script, mut stream: TcpStream, long_pause: Duration) -> Story<'_> {
    let answers = script.calls.iter().map(|call| (call.stream, Answer::default())).collect();
    let mut story = Story { script, answers, goaway: None, has_hung: false };
    let (reader, writer) = stream.split();
    let mut reader = BufReader::new(reader);
    let writer = tokio::sync::Mutex::new(writer);
    // The lock keeps our acknowledgements out of the script's frames.
    let send = async { script.pieces.send(&mut *writer.lock().await, long_pause, false).await };
    let receive = async {
        while story.is_waiting()
            && let Ok(frame) = Frame::read(&mut reader).await
        {
            if matches!(frame.kind, PING | SETTINGS) && frame.flags & ACK == 0 {
                let payload = if frame.kind == PING { &frame.payload[..] } else { &[] };
                let _ =
                    writer.lock().await.write_all(&Frame::new(frame.kind, ACK, 0, payload).encode()).await;
            }
            story.note(frame);
        }
    };
    story.has_hung = timeout(PATIENCE, join(send, receive)).await.is_err();
    story
}

impl Story<'_> {
    fn note(&mut self, frame: Frame) {
        let number = |at: usize| u32::from_be_bytes(frame.payload[at..at + 4].try_into().unwrap());
        if frame.kind == GOAWAY {
            self.goaway = Some((number(0), number(4)));
        }
        let Some(answer) = self.answers.get_mut(&frame.stream) else { return };
        answer.is_whole |= frame.ends_stream();
        match frame.kind {
            DATA => answer.body.extend_from_slice(&frame.payload),
            RST_STREAM => answer.reset = answer.reset.or(Some(number(0))),
            _ => {}
        }
    }

    fn is_refused(&self, call: &Call) -> bool {
        self.answers[&call.stream].reset == Some(REFUSED_STREAM)
            || self.goaway.is_some_and(|(last, _)| call.stream > last)
    }

    fn is_waiting(&self) -> bool {
        self.script.calls.iter().any(|call| {
            let answer = &self.answers[&call.stream];
            !(call.is_cancelled || answer.is_whole || answer.reset.is_some() || self.is_refused(call))
        })
    }

    fn judge(&self, seen: &[Seen], counted: &[Counted], is_leaving: bool) -> Verdict {
        require(!self.has_hung, "the client gets a reply or a refusal")?;
        require(self.goaway.is_none_or(|(_, error)| error == 0), "legal frames are no error")?;
        require(counted.len() <= self.script.calls.len(), "each request is counted once")?;
        let mut known = 0;
        for call in &self.script.calls {
            let line: String =
                format!("{} {}", call.method, call.target).bytes().map(tame).map(char::from).collect();
            let got: Vec<&Seen> = seen.iter().filter(|got| got.line == line).collect();
            let entries: Vec<&Counted> = counted
                .iter()
                .filter(|entry| Some(&entry.path[..]) == call.target.split('?').next())
                .collect();
            require(got.len() <= 1, "the service gets each request once")?;
            require((got.len()..=1).contains(&entries.len()), "each request is counted once")?;
            known += got.len();
            if let Some(got) = got.first() {
                require(
                    call.body.as_bytes().starts_with(&got.body),
                    "the service gets a body as it was sent",
                )?;
                require(!got.is_whole || got.body == call.body.as_bytes(), "a cut body looks cut")?;
                require(got.has_framing || !line.starts_with('P'), "a POST or a PUT says where it ends")?;
            }
            if self.is_refused(call) {
                require(is_leaving || self.script.says_goaway, "nothing is refused without a reason")?;
                require(got.is_empty(), "a request that may be sent again has not reached the service")?;
            } else if !call.is_cancelled {
                self.judge_answer(call, &line, got.first().copied(), entries.first().copied())?;
            }
        }
        require(known == seen.len(), "the service gets only what was sent")
    }

    fn judge_answer(&self, call: &Call, line: &str, got: Option<&Seen>, entry: Option<&Counted>) -> Verdict {
        let answer = &self.answers[&call.stream];
        require(answer.is_whole, "each request is answered")?;
        let outcome = &entry.ok_or("each reply is counted")?.outcome;
        if line.contains(" /refused/") {
            return require(outcome == "shed" && got.is_none(), "a request without a slot is shed");
        }
        let body = if call.method == "HEAD" { Vec::new() } else { reply_to(line) };
        require(answer.body == body, "each reply belongs to its request")?;
        require(outcome == "ok", "a request is counted as it was answered")?;
        let is_answered_early = line.contains(" /early/") || line.contains(" /denied/");
        require(
            got.is_some_and(|got| got.is_whole || is_answered_early),
            "a body that is wanted arrives whole",
        )
    }
}
