//! Answers the rules' inquiries for a command, which has no next pass to wait for.

use std::collections::BTreeSet;
use std::sync::Arc;

use connect::{Api, RayClient};
use diagnose::Clues;
use futures::StreamExt;
use model::clue::Inquiry;

pub const AT_ONCE: usize = 8;
/// An answer can raise another question, but no chain of them is this long.
const ROUNDS: usize = 6;

/// Runs `rules` until they ask for nothing that `clues` lacks.
pub async fn settle(api: &Api, clues: &mut Clues, rules: impl Fn(&Clues) -> BTreeSet<Inquiry>) {
    let ray = &RayClient::through(api.clone());
    for _ in 0..ROUNDS {
        let open: Vec<Inquiry> = rules(clues).into_iter().filter(|inquiry| !clues.contains_key(inquiry)).collect();
        if open.is_empty() {
            break;
        }
        let answer = |inquiry: Inquiry| async move {
            let clue = api.inquire(ray, &inquiry).await;
            (inquiry, Arc::new(clue))
        };
        clues.extend(futures::stream::iter(open).map(answer).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await);
    }
}
