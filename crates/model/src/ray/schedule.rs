//! A RayCronJob's schedule, with the syntax of Kubernetes' CronJob.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::annotations::duration;
use crate::time::after;

pub enum Schedule {
    Calendar(Box<Cron>, TimeZone),
    Every(SignedDuration),
}

impl Schedule {
    pub fn parse(text: &str, zone: TimeZone) -> Result<Schedule, String> {
        let text = text.trim();
        if let Some(period) = text.strip_prefix("@every ") {
            let seconds = duration(period.trim())?.as_secs();
            // A job's name contains the minute at which it is due.
            return if seconds < 60 {
                Err("runs must be a minute or more apart".to_owned())
            } else {
                Ok(Schedule::Every(SignedDuration::from_secs(seconds)))
            };
        }
        if text.contains("TZ=") {
            return Err("the time zone belongs in spec.timeZone".to_owned());
        }
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .build();
        let cron = parser
            .parse(&text.replace("@midnight", "@daily"))
            .map_err(|error| error.to_string())?;
        let schedule = Schedule::Calendar(Box::new(cron), zone);
        schedule.next_after(Timestamp::UNIX_EPOCH).ok_or("no date matches it")?;
        Ok(schedule)
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Schedule::Every(period) => Some(after(time, *period)),
            Schedule::Calendar(cron, zone) => cron
                .find_next_occurrence(&time.to_zoned(zone.clone()), false)
                .ok()
                .map(|next| next.timestamp()),
        }
    }

    /// The latest scheduled time in `(since, now]`.
    pub fn latest(&self, since: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let first = self.next_after(since).filter(|&first| first <= now)?;
        match self {
            Schedule::Every(period) => {
                let periods = now.duration_since(first).as_secs() / period.as_secs();
                Some(after(first, SignedDuration::from_secs(periods * period.as_secs())))
            }
            Schedule::Calendar(cron, zone) => {
                let previous =
                    cron.find_previous_occurrence(&now.to_zoned(zone.clone()), true).ok();
                Some(previous.map_or(first, |previous| previous.timestamp().clamp(first, now)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn latest(schedule: &str, zone: &str, since: &str, now: &str) -> String {
        let schedule = Schedule::parse(schedule, TimeZone::get(zone).unwrap()).unwrap();
        let time = |text: &str| format!("2030-{text}:00Z").parse().unwrap();
        schedule
            .latest(time(since), time(now))
            .map(|it| it.strftime("%m-%dT%H:%M").to_string())
            .unwrap_or_default()
    }

    #[test]
    fn only_the_latest_missed_run_is_due() {
        let cases = [
            ("*/15 * * * *", "UTC", "01-01T00:00", "01-01T00:14", ""),
            ("*/15 * * * *", "UTC", "01-01T00:00", "01-01T00:15", "01-01T00:15"),
            ("5/15 * ? * *", "UTC", "01-01T00:00", "06-01T12:44", "06-01T12:35"),
            ("@midnight", "Asia/Kolkata", "01-01T00:00", "01-03T00:00", "01-02T18:30"),
            ("0 9 * * mon", "America/New_York", "03-04T14:00", "03-12T00:00", "03-11T13:00"),
            // Either day field may match: the 13th is a Sunday.
            ("0 0 13 * fri", "UTC", "01-12T00:00", "01-14T00:00", "01-13T00:00"),
            ("@every 90m", "UTC", "01-01T00:00", "01-01T04:00", "01-01T03:00"),
            // Clocks go back, and 01:30 comes twice.
            ("30 1 * * *", "America/New_York", "11-03T05:30", "11-03T07:00", ""),
        ];
        for (schedule, zone, since, now, due) in cases {
            assert_eq!(latest(schedule, zone, since, now), due, "{schedule}");
        }
    }

    #[test]
    fn what_cannot_run_is_refused() {
        for text in [
            "",
            "* * * *",
            "0 * * * * *",
            "61 * * * *",
            "0 0 30 2 *",
            "@every 5s",
            "TZ=UTC * * * * *",
            "é * * * *",
        ] {
            assert!(Schedule::parse(text, TimeZone::UTC).is_err(), "{text}");
        }
    }
}
