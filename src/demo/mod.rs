//! `--demo`: a simulated Google in place of the real one. Everything after this stage is real.
//!
//! A [`World`] describes jobs, queues and ingestion, and [`Demo`] answers queries and REST calls
//! about it. The demo's world is the story; tests describe their own.

mod calls;
mod limits;
mod past;
mod queries;
mod story;
pub mod world;

use async_trait::async_trait;

use self::world::World;
use crate::config::Target;
use crate::google::query::{Answer, Meter, Query};
use crate::google::rest::Request;
use crate::google::row::Row;
use crate::google::{Failure, Upstream};
use crate::source::KINDS;
use crate::time::Clock;

pub const ACCOUNT: &str = "exporter@demo-etl.iam.gserviceaccount.com";

pub fn targets() -> Vec<Target> {
    let projects = story::PROJECTS.into_iter().filter_map(|project| project.parse().ok());
    projects.map(|project| Target::of_project(&project, &[])).collect()
}

pub struct Demo {
    pub world: World,
    /// The moment from which the world's times are counted.
    origin: i64,
    clock: Clock,
}

impl Demo {
    /// The story, which is at its height at the given time.
    pub fn new(height: i64, clock: Clock) -> Self {
        let mut world = story::world();
        past::add_incidents(&mut world, height);
        Self::of(world, height, clock)
    }

    pub fn of(world: World, origin: i64, clock: Clock) -> Self {
        Self { world, origin, clock }
    }
}

#[async_trait]
impl Upstream for Demo {
    async fn query(
        &self,
        query: &Query,
        meter: &Meter,
        each: &mut (dyn for<'r> FnMut(Row<'r>) + Send),
    ) -> Result<Answer, Failure> {
        let now = self.clock.now().wall;
        if !query.is_dry_run {
            self.rows(query, now, each)?;
            let kind = KINDS.iter().find(|kind| kind.name == query.source);
            meter.open_job();
            meter.close_job(kind.map_or(0, |kind| kind.least_billed_bytes));
        }
        Ok(Answer { started: now, user: Some(ACCOUNT.into()), estimate: None })
    }

    async fn call(&self, request: &Request) -> Result<Vec<u8>, Failure> {
        self.reply(request, self.clock.now().wall).map(String::into_bytes)
    }

    async fn principal(&self) -> Result<Option<String>, Failure> {
        Ok(Some(ACCOUNT.into()))
    }
}
