//! Which parts of the installation could be checked. Most users lack permission to read them all.

use super::{Installation, OPERATOR, PARTS, Part};

#[derive(Default)]
pub struct Coverage {
    /// The parts that RBAC hides, wholly or partly.
    forbidden: Vec<&'static str>,
    /// The parts that could not be read for another reason, each with its first error.
    failed: Vec<String>,
}

impl Coverage {
    pub fn is_complete(&self) -> bool {
        self.forbidden.is_empty() && self.failed.is_empty()
    }

    /// What was not checked. The parts that RBAC hides share one line.
    pub fn gaps(&self) -> Vec<String> {
        let names = match &*self.forbidden {
            [] => None,
            [only] => Some((*only).to_owned()),
            [others @ .., last] => Some(format!("{} and {last}", others.join(", "))),
        };
        let forbidden = names.map(|names| format!("{names}, which you may not read"));
        forbidden.into_iter().chain(self.failed.iter().cloned()).collect()
    }
}

pub fn coverage(installation: &Installation) -> Coverage {
    let mut coverage = Coverage::default();
    for part @ Part { name, .. } in PARTS {
        let mut is_forbidden = name == OPERATOR.name && !installation.saw_all_operators;
        let mut failure = None;
        for query in part.run(installation).queries {
            match installation.query_results.get(&query).map(|result| &**result) {
                // A 404 is a valid result: the object does not exist.
                Some(Ok(_)) => {}
                Some(Err(error)) if error.code == 404 => {}
                Some(Err(error)) if error.code == 403 => is_forbidden = true,
                Some(Err(error)) => {
                    failure.get_or_insert_with(|| format!("{name}: {}", error.message));
                }
                None => {
                    let subject = query.subject();
                    failure.get_or_insert_with(|| format!("{name}: no answer about {subject}"));
                }
            }
        }
        coverage.forbidden.extend(is_forbidden.then_some(name));
        coverage.failed.extend(failure);
    }
    coverage
}
