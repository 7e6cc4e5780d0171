//! Basic authentication.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::HeaderValue;
use tokio::sync::Semaphore;

/// Bcrypt ignores what follows 72 bytes, so a user has endless right passwords.
const MAX_REMEMBERED: usize = 1000;

pub struct Passwords {
    /// Hash and password pairs that were right, so that a scrape neither pays for bcrypt nor
    /// queues behind someone's guesses.
    accepted: Mutex<HashSet<(String, String)>>,
    hashing: Arc<Semaphore>,
}

impl Passwords {
    pub fn new() -> Self {
        Self { accepted: Mutex::default(), hashing: Arc::new(Semaphore::new(1)) }
    }

    pub async fn allow(&self, users: &BTreeMap<String, String>, header: Option<&HeaderValue>) -> bool {
        let Some(any_hash) = users.values().next() else { return true };
        let Some((user, password)) = header.and_then(credentials) else { return false };
        // An unknown user takes as long to refuse as a known one.
        let is_known = users.contains_key(&user);
        let pair = (users.get(&user).unwrap_or(any_hash).clone(), password);
        if is_known && self.accepted.lock().is_ok_and(|accepted| accepted.contains(&pair)) {
            return true;
        }
        let turn = self.hashing.clone().acquire_owned().await;
        let (hash, password) = pair.clone();
        let verified = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            bcrypt::verify(password, &hash)
        });
        let is_right = matches!(verified.await, Ok(Ok(true))) && is_known;
        if is_right && let Ok(mut accepted) = self.accepted.lock() {
            if accepted.len() >= MAX_REMEMBERED {
                accepted.clear();
            }
            accepted.insert(pair);
        }
        is_right
    }
}

fn credentials(header: &HeaderValue) -> Option<(String, String)> {
    let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = decoded.split_once(':')?;
    scheme.eq_ignore_ascii_case("basic").then(|| (user.into(), password.into()))
}
