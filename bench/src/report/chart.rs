//! Each row's ratio to the peer as a bar on a logarithmic scale, with a mark at its target.
//!
//! It paints its own background, so a page of any colour can show it.

use super::Setup;
use super::figures::number;
use super::targets::Standing;
use crate::results::Results;

const WIDTH: f64 = 860.0;
const PLOT_LEFT: f64 = 240.0;
const PLOT_RIGHT: f64 = 730.0;
const LINE: f64 = 22.0;
const TOP: f64 = 64.0;
const STYLE: &str = "\
text{font:13px sans-serif;fill:#1f2328}.title{font-weight:bold}.page{fill:#fff}.grid{stroke:#d0d7de}\
.met{fill:#0969da}.missed{fill:#d4760a}.target{stroke:#1f2328;stroke-width:2}\
@media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}.grid{stroke:#3d444d}\
.met{fill:#4493f8}.missed{fill:#e3a008}.target{stroke:#e6edf3}}";

struct Bar {
    title: &'static str,
    label: String,
    ratio: f64,
    target: f64,
    met: bool,
}

impl Bar {
    fn of(standing: &Standing) -> Option<Self> {
        let (title, target, met) = (standing.row.title, standing.row.target?, standing.shortfalls()?.is_empty());
        let ratio = standing.ratio().filter(|ratio| ratio.is_normal())?;
        Some(Self { title, label: standing.ratio_text()?, ratio, target, met })
    }
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x=\"{x:.1}\" y=\"{:.1}\"{attributes}>{content}</text>\n", y + 4.5)
}

fn upright(class: &str, x: f64, from: f64, to: f64) -> String {
    format!("<path class=\"{class}\" d=\"M{x:.1} {from:.1}V{to:.1}\"/>\n")
}

fn band(class: &str, from: f64, to: f64, y: f64) -> String {
    let (x, width) = (from.min(to), (to - from).abs());
    format!("<rect class=\"{class}\" x=\"{x:.1}\" y=\"{:.1}\" width=\"{width:.1}\" height=\"12\"/>\n", y - 6.0)
}

fn legend() -> String {
    let y = 20.0;
    [
        text(12.0, y, " class=\"title\"", "How many times faster than the peer"),
        band("met", 400.0, 424.0, y),
        text(430.0, y, "", "Target met"),
        band("missed", 530.0, 554.0, y),
        text(560.0, y, "", "Target missed"),
        upright("target", 690.0, y - 9.0, y + 9.0),
        text(700.0, y, "", "Target"),
    ]
    .concat()
}

/// Nothing, if no row has a peer and a target.
pub fn chart(results: &Results) -> Option<String> {
    let bars = |setup: &Setup| Standing::all(setup).iter().filter_map(Bar::of).collect::<Vec<_>>();
    let groups = Setup::all(results).into_iter().map(|setup| (setup.name, bars(&setup)));
    let groups: Vec<_> = groups.filter(|(_, bars)| !bars.is_empty()).collect();
    let powers = || groups.iter().flat_map(|(_, bars)| bars).flat_map(|bar| [bar.ratio.log10(), bar.target.log10()]);
    let (lowest, highest) = (powers().reduce(f64::min)?.min(0.0), powers().fold(1.0, f64::max).ceil());
    let x = |ratio: f64| PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * (ratio.log10() - lowest) / (highest - lowest);
    let height = TOP + LINE * groups.iter().map(|(_, bars)| bars.len() + 1).sum::<usize>() as f64;

    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" width=\"{WIDTH}\" role=\"img\">\n\
         <title>How many times faster Varve is than the peer, and its targets</title>\n<style>{STYLE}</style>\n\
         <rect class=\"page\" width=\"100%\" height=\"100%\" rx=\"6\"/>\n{}",
        legend()
    );
    for ratio in (lowest.ceil() as i32..=highest as i32).map(|power| 10_f64.powi(power)) {
        svg += &upright("grid", x(ratio), TOP - 8.0, height - 10.0);
        svg += &text(x(ratio), TOP - 18.0, " text-anchor=\"middle\"", &format!("{}×", number(ratio)));
    }
    let mut y = TOP;
    for (name, bars) in &groups {
        svg += &text(12.0, y, " class=\"title\"", name);
        for bar in bars {
            y += LINE;
            svg += &text(PLOT_LEFT - 10.0, y, " text-anchor=\"end\"", bar.title);
            svg += &band(if bar.met { "met" } else { "missed" }, x(1.0), x(bar.ratio), y);
            svg += &upright("target", x(bar.target), y - 9.0, y + 9.0);
            svg += &text(x(bar.ratio.max(bar.target)) + 6.0, y, "", &bar.label);
        }
        y += LINE;
    }
    Some(svg + "</svg>\n")
}
