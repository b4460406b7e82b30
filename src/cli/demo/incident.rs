//! A service whose database turns slow, and what truetail says of it without having been told of either.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::Result;

use super::database::Database;
use super::rig::{self, ANY_PORT};
use crate::base::text::setting;
use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::cli::terminal::{print, progress_bar, say};
use crate::load;
use crate::report::{Report, ReportOptions};

const CONNECTIONS: usize = 40;
const USUAL: Nanos = 10 * MILLISECOND;
const SLOW: Nanos = 700 * MILLISECOND;
const CALM: Nanos = 12 * SECOND;
const TROUBLE: Nanos = 10 * SECOND;
/// Each endpoint gets so many requests a second.
const RATE: f64 = 25.0;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The proxy's admin port [default: any free port]
    #[arg(long, value_name = "ADDRESS")]
    admin: Option<String>,
    /// After the finding, let the incident go on, to be looked at
    #[arg(long)]
    keep_running: bool,
}

pub async fn demonstrate(args: &Args) -> Result<()> {
    let database = Rc::new(Database::start(CONNECTIONS).await?);
    let call = Rc::new(Cell::new(USUAL));
    let (serving, time) = (database.clone(), call.clone());
    let upstream = rig::start_service(move |path| {
        let (database, time) = (serving.clone(), (path == "/orders").then(|| time.get()));
        async move { if let Some(time) = time { database.query(time).await } else { Ok(()) } }
    })?;
    let flags = [("listen", ANY_PORT), ("admin", args.admin.as_deref().unwrap_or(ANY_PORT))];
    let (listen, admin) = rig::start_proxy(upstream, &flags, vec![database.named()])?;
    say(&format!(
        "A shop has /cart and /orders. After {}, the queries of /orders take {} in place of {}.\nWatch at http://{admin}/",
        setting(CALM),
        setting(SLOW),
        setting(USUAL)
    ));
    let clients = [Rc::new(rig::client(listen, "/cart")?), Rc::new(rig::client(listen, "/orders")?)];
    let progress = progress_bar(CALM + TROUBLE);
    let send = async |length: Nanos, start: Nanos| {
        let stream = |index: usize| {
            let progress = progress.clone();
            let schedule = load::poisson(RATE, length, start + index as u64);
            load::open_loop(&clients[index], schedule, move |call| progress.set_position(start + call.due))
        };
        tokio::try_join!(stream(0), stream(1))
    };
    send(CALM, 0).await?;
    call.set(SLOW);
    send(TROUBLE, CALM).await?;
    progress.finish_and_clear();
    let options = ReportOptions { by: None, objective: None, calls: 1, expected_interval: None };
    print(&format!("\n{}", Report::of(&rig::dataset(admin).await?, &options).answer().text()))?;
    if args.keep_running {
        say("\nStill running. Stop with Ctrl-C.");
        send(Nanos::MAX / 2, CALM + TROUBLE).await?;
    }
    Ok(())
}
