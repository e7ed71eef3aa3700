//! Kubernetes quantities, exact to the nano-unit.

use std::borrow::Cow;
use std::fmt;
use std::iter::Sum;
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::api::resource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

const NANO: i128 = 1_000_000_000;
/// Kubernetes caps a quantity at the largest `i64`.
const MAX: i128 = i64::MAX as i128 * NANO;
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// Compares by value: `1000m` equals `1`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    /// Printed in powers of 1024 where that is exact.
    binary: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a quantity, such as 2, 500m or 4Gi")]
pub struct InvalidQuantity(String);

impl Quantity {
    pub fn millis(count: i64) -> Quantity {
        Quantity { nanos: NANO / 1000, binary: false }.times(count)
    }

    pub fn mebibytes(count: i64) -> Quantity {
        Quantity { nanos: NANO << 20, binary: true }.times(count)
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn times(self, count: i64) -> Quantity {
        Quantity { nanos: self.nanos.saturating_mul(count.into()).clamp(-MAX, MAX), ..self }
    }

    pub fn rounded_up(self) -> i64 {
        (self.nanos + NANO - 1).div_euclid(NANO) as i64
    }

    /// A JSON number, with no decimal point if it is whole.
    pub fn as_number(self) -> Value {
        if self.nanos % NANO == 0 {
            self.rounded_up().into()
        } else {
            (self.nanos as f64 / NANO as f64).into()
        }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Quantity) -> bool {
        self.nanos == other.nanos
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Quantity) -> Option<std::cmp::Ordering> {
        self.nanos.partial_cmp(&other.nanos)
    }
}

impl Sum for Quantity {
    /// The sum is binary or decimal like the first non-zero term.
    fn sum<I: Iterator<Item = Quantity>>(terms: I) -> Quantity {
        terms.fold(Quantity::default(), |sum, term| Quantity {
            nanos: (sum.nanos + term.nanos).clamp(-MAX, MAX),
            binary: if sum.is_zero() { term.binary } else { sum.binary },
        })
    }
}

impl FromStr for Quantity {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Quantity, InvalidQuantity> {
        parse(text).ok_or_else(|| InvalidQuantity(text.to_owned()))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let number_ends =
        unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(number_ends);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

    let position = |suffixes: &[&str]| {
        suffixes.iter().position(|known| *known == suffix).map(|index| index as u32)
    };
    let (power_of_ten, power_of_1024) =
        match (position(&DECIMAL_SUFFIXES), position(&BINARY_SUFFIXES)) {
            (Some(index), _) => (3 * i64::from(index) - 9, 0),
            (None, Some(index)) => (0, index),
            (None, None) => (suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(), 0),
        };
    let exponent = power_of_ten + 9 - fraction.len() as i64;
    let scale = 10u128.saturating_pow(exponent.unsigned_abs().min(100) as u32);
    let digits = digits.saturating_mul(1024u128.pow(power_of_1024));
    let nanos = if exponent >= 0 { digits.saturating_mul(scale) } else { digits.div_ceil(scale) };
    let nanos = nanos.min(MAX as u128) as i128;
    Some(Quantity {
        nanos: if text.starts_with('-') { -nanos } else { nanos },
        binary: power_of_1024 > 0,
    })
}

impl fmt::Display for Quantity {
    /// The canonical form: a whole number with the largest suffix that keeps it exact.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        let (mut number, base, suffixes) =
            if self.binary && self.nanos % NANO == 0 && self.nanos.abs() >= 1024 * NANO {
                (self.nanos / NANO, 1024, &BINARY_SUFFIXES[..])
            } else {
                (self.nanos, 1000, &DECIMAL_SUFFIXES[..])
            };
        let mut step = 0;
        while number % base == 0 && step + 1 < suffixes.len() {
            number /= base;
            step += 1;
        }
        write!(f, "{number}{}", suffixes[step])
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Quantity, D::Error> {
        match Value::deserialize(input)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(D::Error::custom)
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        resource::Quantity::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        resource::Quantity::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn prints_the_canonical_form() {
        let cases = [
            ("0.5", "500m"),
            ("1000m", "1"),
            ("1.5Gi", "1536Mi"),
            ("1024Mi", "1Gi"),
            ("2000M", "2G"),
            ("1e3", "1k"),
            ("1E", "1E"),
            ("12E-2", "120m"),
            ("+.1Ki", "102400m"),
            ("-0", "0"),
            ("1e-99", "1n"),
            ("1e99", "9223372036854775807"),
        ];
        for (written, canonical) in cases {
            assert_eq!(quantity(written).to_string(), canonical, "{written}");
        }
    }

    #[test]
    fn refuses_what_kubernetes_refuses() {
        for text in ["", "Gi", "1GB", "1gi", "1 Gi", "1.2.3", "--1", "1e", "1e1.5", "."] {
            assert!(text.parse::<Quantity>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn sums_and_rounds_exactly() {
        assert_eq!(
            [quantity("0"), quantity("1Gi"), quantity("512Mi")]
                .into_iter()
                .sum::<Quantity>()
                .to_string(),
            "1536Mi"
        );
        assert_eq!(quantity("100m").times(30).to_string(), "3");
        assert_eq!(
            ["1001m", "1", "1n", "2G"].map(|text| quantity(text).rounded_up()),
            [2, 1, 1, 2_000_000_000]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn printing_keeps_the_value(text in "[+-]?[0-9]{1,20}(\\.[0-9]{0,12})?([numkMGTPE]|[KMGTPE]i|e-?[0-9]{1,3})?", count: i64) {
            let value = quantity(&text).times(count);
            prop_assert_eq!(quantity(&value.to_string()), value);
        }
    }
}
