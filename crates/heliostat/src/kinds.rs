//! Kinds, as a flag names them.

use std::str::FromStr;

use model::kind::{Family, Kind};

/// One kind, or a family.
#[derive(Clone)]
pub struct Kinds(Vec<Kind>);

pub fn is_among(lists: &[Kinds], kind: Kind) -> bool {
    lists.iter().any(|list| list.0.contains(&kind))
}

impl FromStr for Kinds {
    type Err = String;

    fn from_str(word: &str) -> Result<Kinds, String> {
        let family = |family| Kinds(Kind::ALL.into_iter().filter(|kind| kind.family() == Some(family)).collect());
        match &*word.to_lowercase() {
            "ray" => Ok(family(Family::RAY)),
            "training" => Ok(family(Family::TRAINING)),
            word => Kind::workload_named(word).map(|kind| Kinds(vec![kind])).ok_or_else(|| {
                let known: Vec<_> = workloads::served_kinds().map(Kind::name).collect();
                format!("expected ray, training, or one of {}", known.join(", "))
            }),
        }
    }
}
