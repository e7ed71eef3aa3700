//! The measurements of the trials, in the order in which they were taken.

use anyhow::{Context, Result};
use serde_json::Value;

#[derive(Default)]
pub struct Figures(Vec<Sample>);

struct Sample {
    measure: String,
    contender: String,
    value: f64,
}

impl Figures {
    /// Records a line that a trial printed, and returns its value.
    pub fn add(&mut self, contender: &str, line: &str) -> Result<f64> {
        let sample: Value = serde_json::from_str(line).unwrap_or_default();
        let figure = sample["measure"].as_str().zip(sample["value"].as_f64());
        let (measure, value) = figure.with_context(|| format!("a trial printed {line:?}"))?;
        eprintln!("    {measure}: {}", rounded(value));
        self.0.push(Sample { measure: measure.to_owned(), contender: contender.to_owned(), value });
        Ok(value)
    }

    pub fn measures(&self) -> Vec<&str> {
        distinct(self.0.iter().map(|sample| &*sample.measure))
    }

    pub fn contenders(&self) -> Vec<&str> {
        distinct(self.0.iter().map(|sample| &*sample.contender))
    }

    pub fn median(&self, measure: &str, contender: &str) -> Option<f64> {
        let values = self.sorted(measure, contender);
        Some((values.get(values.len() / 2)? + values.get((values.len() - 1) / 2)?) / 2.0)
    }

    /// Markdown: medians, each with its range.
    pub fn table(&self) -> String {
        let contenders = self.contenders();
        let mut table = format!(
            "| Measure | {} |\n|---{}|\n",
            contenders.join(" | "),
            "|---".repeat(contenders.len())
        );
        for measure in self.measures() {
            let cell = |contender: &&str| {
                let median = self.median(measure, contender).map(rounded).unwrap_or_default();
                match self.sorted(measure, contender)[..] {
                    [least, .., most] => format!("{median} ({}–{})", rounded(least), rounded(most)),
                    _ => median,
                }
            };
            table += &format!(
                "| {measure} | {} |\n",
                contenders.iter().map(cell).collect::<Vec<_>>().join(" | ")
            );
        }
        table
    }

    fn sorted(&self, measure: &str, contender: &str) -> Vec<f64> {
        let own = self
            .0
            .iter()
            .filter(|sample| sample.measure == measure && sample.contender == contender);
        let mut values: Vec<_> = own.map(|sample| sample.value).collect();
        values.sort_by(f64::total_cmp);
        values
    }
}

pub fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
