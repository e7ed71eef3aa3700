//! Draws the SVG chart: one group of bars for each measure that Heliostat shares with an
//! upstream operator. Shorter is always better.

use super::contender::{HELIOSTAT, LIMIT};
use super::figures::{Figures, rounded};

const ROW: usize = 20;
const BARS_BEGIN: f64 = 180.0;
const LONGEST_BAR: f64 = 440.0;

pub fn svg(figures: &Figures) -> String {
    let (mut shapes, mut y) = (String::new(), 0);
    for measure in figures.measures() {
        let bars: Vec<_> = figures
            .contenders()
            .into_iter()
            .filter_map(|it| Some((it, figures.median(measure, it)?)))
            .collect();
        let operators = bars.iter().filter(|(contender, _)| *contender != LIMIT).count();
        // Of a share, more is better.
        if operators < 2 || measure.ends_with('%') {
            continue;
        }
        y += ROW + ROW / 2;
        shapes += &format!("<text x='12' y='{y}' font-weight='bold'>{measure}</text>\n");
        let most = bars.iter().map(|(_, value)| *value).fold(f64::MIN_POSITIVE, f64::max);
        for (contender, value) in bars {
            y += ROW;
            let (width, colour) = (
                LONGEST_BAR * value / most,
                if contender == HELIOSTAT { "#d97706" } else { "#94a3b8" },
            );
            shapes += &format!(
                "<text x='12' y='{y}'>{contender}</text><text x='{:.0}' y='{y}'>{}</text>\
                 <rect x='{BARS_BEGIN}' y='{}' width='{width:.1}' height='14' fill='{colour}'/>\n",
                BARS_BEGIN + width + 6.0,
                rounded(value),
                y - 12,
            );
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='680' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n",
        y + ROW
    )
}
