//! `--demo`: a synthetic organization in place of Google. Everything after this stage is real.

use async_trait::async_trait;

use crate::config::Target;
use crate::google::query::{Answer, Meter, Query};
use crate::google::rest::Request;
use crate::google::row::Row;
use crate::google::{Failure, Upstream};
use crate::time::Clock;

pub fn targets() -> Vec<Target> {
    "demo-etl".parse().iter().map(|project| Target::of_project(project, &[])).collect()
}

pub struct Demo;

impl Demo {
    pub fn new(_height: i64, _clock: Clock) -> Self {
        Self
    }
}

#[async_trait]
impl Upstream for Demo {
    async fn query(
        &self,
        _: &Query,
        _: &Meter,
        _: &mut (dyn for<'r> FnMut(Row<'r>) + Send),
    ) -> Result<Answer, Failure> {
        Err(Failure::bad_response("not built yet"))
    }

    async fn call(&self, _: &Request) -> Result<Vec<u8>, Failure> {
        Err(Failure::bad_response("not built yet"))
    }

    async fn principal(&self) -> Result<Option<String>, Failure> {
        Ok(None)
    }
}
