//! HTTP/1 connections. The service must get what a plain hyper server makes of the same bytes, or the first of
//! those requests and a close.

mod replies;
mod script;

use std::time::Duration;

use futures_util::future::{join, join_all};
use replies::Reply;
use script::Ending;
pub use script::Script;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::pieces::shown;
use super::rig::{Counted, PATIENCE, Rig, Verdict, require};
use super::witness::{Seen, interpret, reply_to};

#[derive(Debug)]
struct Story<'a> {
    script: &'a Script,
    /// What a plain server makes of the script.
    requests: Vec<Seen>,
    /// The script has bytes behind them that are no request.
    has_rest: bool,
    replies: Vec<Reply>,
    /// What the client got behind its last whole reply.
    leftover: Option<String>,
    has_hung: bool,
}

/// Plays all scripts at once, and panics at the first broken rule.
pub async fn check(rig: &mut Rig, scripts: &[Script], long_pause: Duration) {
    let mut plays = Vec::new();
    for script in scripts {
        let (client, stream) = rig.connect().await;
        plays.push(async move { (client, play(script, stream, long_pause).await) });
    }
    let stories = join_all(plays).await;
    rig.settle().await;
    for (client, story) in stories {
        rig.judge(&client, &story, |seen, counted| story.judge(seen, counted)).await;
    }
}

async fn play(script: &Script, mut stream: TcpStream, long_pause: Duration) -> Story<'_> {
    let (requests, has_rest) = interpret(&script.pieces.bytes).await;
    let mut received = Vec::new();
    let talk = async {
        let (mut reader, mut writer) = stream.split();
        let will_close = matches!(script.ending, Ending::HalfCloses | Ending::Closes);
        let send = async {
            script.pieces.send(&mut writer, long_pause, will_close).await;
            if will_close {
                let _ = writer.shutdown().await;
            }
        };
        match script.ending {
            Ending::Stays | Ending::HalfCloses => {
                let due = requests.iter().filter(|request| request.is_whole).count();
                let receive = async {
                    // A reply without a length has not ended until the connection has.
                    while !has_replies(&received, &requests, due)
                        && reader.read_buf(&mut received).await.is_ok_and(|count| count > 0)
                    {
                    }
                };
                join(send, receive).await;
                let _ = writer.shutdown().await;
                let _ = reader.read_to_end(&mut received).await;
            }
            Ending::Closes => send.await,
            Ending::Leaves => {
                send.await;
                sleep(long_pause).await;
            }
            Ending::Resets => {
                send.await;
                socket2::SockRef::from(reader.as_ref()).set_linger(Some(Duration::ZERO)).unwrap();
            }
        }
    };
    let has_hung = timeout(PATIENCE, talk).await.is_err();
    let (replies, leftover) = replies::parse(&received, &requests);
    let leftover = (!leftover.is_empty()).then(|| shown(leftover));
    Story { script, requests, has_rest, replies, leftover, has_hung }
}

fn has_replies(received: &[u8], requests: &[Seen], due: usize) -> bool {
    let replies = replies::parse(received, requests).0;
    replies.len() >= due && replies.last().is_none_or(|reply| !reply.is_last || reply.status == 101)
}

impl Story<'_> {
    fn judge(&self, seen: &[Seen], counted: &[Counted]) -> Verdict {
        self.judge_service(seen)?;
        require(!self.has_hung, "the client gets a reply or a close")?;
        let most = self.requests.len() + usize::from(self.has_rest);
        require((seen.len()..=most).contains(&counted.len()), "each request is counted once")?;
        let served = counted.iter().filter(|entry| entry.outcome == "ok").count();
        require(served <= seen.len(), "only what the service has answered is ok")?;
        match self.script.ending {
            Ending::Stays | Ending::HalfCloses => self.judge_replies(counted),
            Ending::Closes => self.judge_parting_request(seen, counted),
            Ending::Leaves | Ending::Resets => Ok(()),
        }
    }

    fn judge_service(&self, seen: &[Seen]) -> Verdict {
        let mut seen = seen.iter().peekable();
        for (number, sent) in self.requests.iter().enumerate() {
            let reply = self.replies.get(number);
            let served = reply.filter(|reply| reply.line.is_some());
            let Some(got) = seen.next_if(|got| got.line == sent.line) else {
                require(served.is_none(), "a reply of the service is to a request that it got")?;
                if reply.is_none() && !sent.line.contains(" /refused/") {
                    break;
                }
                continue;
            };
            require(sent.body.starts_with(&got.body), "the service gets a body as it was sent")?;
            require(!got.is_whole || sent.is_whole && got.body == sent.body, "a cut body looks cut")?;
            require(sent.tunnel.starts_with(&got.tunnel), "the service gets a tunnel as it was sent")?;
            let Some(reply) = served else { continue };
            require(reply.line.as_ref() == Some(&sent.line), "each reply belongs to its request")?;
            let body = match reply.status {
                101 => sent.tunnel.clone(),
                _ if sent.line.starts_with("HEAD ") => Vec::new(),
                _ => reply_to(&sent.line),
            };
            require(reply.body == body, "the client gets a reply as it was sent")?;
            let is_wanted = reply.status == 200 && !reply.is_last;
            require(
                got.body == sent.body || !sent.is_whole || !is_wanted,
                "a body that is wanted arrives whole",
            )?;
        }
        require(seen.next().is_none(), "the service gets only what a plain server finds, in that order")
    }

    /// For a client that has read all there was.
    fn judge_replies(&self, counted: &[Counted]) -> Verdict {
        let due = self.requests.iter().filter(|request| request.is_whole).count();
        let is_closed = self.replies.last().is_some_and(|reply| reply.is_last);
        require(self.leftover.is_none(), "each reply is whole")?;
        require(
            self.replies.len() >= due || is_closed,
            "each request is answered, unless a close was announced",
        )?;
        require(self.replies.iter().rev().skip(1).all(|reply| !reply.is_last), "nothing follows a close")?;
        let is_fair = |reply: &Reply| reply.line.is_some() || matches!(reply.status, 400 | 503);
        require(self.replies.iter().all(is_fair), "the proxy refuses only what is malformed or has no slot")?;
        let (answered, unanswered) =
            counted.split_at_checked(self.replies.len()).ok_or("each reply is counted")?;
        let agrees = |(entry, reply): (&Counted, &Reply)| {
            entry.code == reply.status.to_string() && (entry.outcome == "ok") == reply.line.is_some()
        };
        require(answered.iter().zip(&self.replies).all(agrees), "a request is counted as it was answered")?;
        require(
            unanswered.iter().all(|entry| entry.outcome != "ok"),
            "a reply that was not written is not ok",
        )
    }

    /// A client that closes with a reply unread resets its connection, so only its first request is sure to arrive.
    fn judge_parting_request(&self, seen: &[Seen], counted: &[Counted]) -> Verdict {
        let Some(sent) = self.requests.first().filter(|request| request.is_whole) else { return Ok(()) };
        let entry = counted.first().ok_or("a request is counted though its client has closed")?;
        let is_refused = entry.outcome == "rejected" || sent.line.contains(" /refused/");
        let is_answered_early = sent.line.contains(" /early/") || sent.line.contains(" /denied/");
        let has_arrived = seen.first().is_some_and(|got| got.is_whole || is_answered_early);
        require(is_refused || has_arrived, "a whole request arrives though its client has closed")
    }
}
