//! A run as one HTML page, with no script and nothing to fetch: latency against the faults, and what was found.

use std::collections::BTreeMap;

use crate::faults::Lane;
use crate::findings::Check;
use crate::history::{Certainty, Record};
use crate::summary::{Injection, Summary};
use crate::time::seconds;

const PX_PER_S: f64 = 11.0;
/// Operations are counted in squares of this size, so the page grows with a run's length and not with its load.
const CELL_PX: f64 = 3.0;
const LEFT_PX: f64 = 70.0;
/// Room for the last label.
const RIGHT_PX: f64 = 70.0;
/// Each lane has two rows, which rounds take in turn so that their labels do not collide.
const ROW_PX: f64 = 17.0;
const TOP_PX: f64 = ROW_PX * 2.0 * Lane::ALL.len() as f64 + 12.0;
const DECADE_PX: f64 = 66.0;
/// From the top of the plot down.
const DECADES: [&str; 6] = ["10 s", "1 s", "100 ms", "10 ms", "1 ms", "0.1 ms"];
/// The logarithm of the latency in seconds at the top of the plot.
const TOP_LOG: f64 = 1.25;
const BOTTOM_PX: f64 = TOP_PX + DECADE_PX * (TOP_LOG + DECADES.len() as f64 - 2.0);
const TICK_S: usize = 10;

const STYLE: &str = "body{font:14px/1.45 system-ui,sans-serif;margin:24px;color:#1c2330;background:#fff}\
    h1{font-size:20px}h2{font-size:16px;margin-top:28px}.plot{overflow-x:auto}svg text{font-size:11px;fill:#1c2330}\
    table{border-collapse:collapse}td,th{text-align:left;vertical-align:top;padding:3px 18px 3px 0;\
    border-bottom:1px solid #e3e6ec}.bad{color:#b3261e;font-weight:600}.key{margin-right:18px}";

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn colour(certainty: Certainty) -> &'static str {
    match certainty {
        Certainty::Succeeded => "#0072b2",
        Certainty::Failed => "#e69f00",
        Certainty::Unknown => "#d1004b",
    }
}

fn x(time_s: f64) -> f64 {
    (LEFT_PX + time_s * PX_PER_S).round()
}

fn y(latency_s: f64) -> f64 {
    (TOP_PX + (TOP_LOG - latency_s.log10()) * DECADE_PX).clamp(TOP_PX, BOTTOM_PX - CELL_PX).round()
}

pub fn page(summary: &Summary, records: &[Record], injections: &[Injection]) -> String {
    let verdict = if summary.findings.is_empty() { "passed" } else { "<span class=bad>failed</span>" };
    let keys =
        [(Certainty::Succeeded, "ok"), (Certainty::Failed, "refused or not sent"), (Certainty::Unknown, "unknown")]
            .map(|(certainty, name)| {
                format!("<span class=key><span style=color:{}>■</span> {name}</span>", colour(certainty))
            });
    let checks = Check::ALL.map(|check| {
        let findings: Vec<_> = summary.about(check).map(|finding| escape(&finding.text)).collect();
        let result = if findings.is_empty() { "<td>ok" } else { "<td class=bad>failed" };
        let findings: String = findings.iter().map(|text| format!("<div class=bad>{text}</div>")).collect();
        format!("<tr><td>{check}{result}<td>{}{findings}", check.claim())
    });
    let repositories = summary.by_repository.iter().map(|(name, counts)| {
        format!("<tr><td>{}<td>{}<td>{}<td>{}", escape(name), counts.ok, counts.failed, counts.unknown)
    });
    let faults = injections.iter().map(|Injection { round, fault, start_s, end_s, fired, detail }| {
        let fired = if *fired { "yes" } else { "no" };
        format!("<tr><td>{round}<td>{start_s:.1}–{end_s:.1}<td>{fault}<td>{fired}<td>{}", escape(detail))
    });
    format!(
        "<!doctype html><html lang=en><meta charset=utf-8><title>Varve chaos run {seed}</title><style>{STYLE}</style>\n\
         <h1>Chaos run {seed}: {verdict}</h1><p>{}.\n\
         <h2>Latency of each request, by the time that it began</h2><p>{}<div class=plot>{}</div>\n\
         <h2>Checks</h2><table>{}</table>\n\
         <h2>Operations</h2><table><tr><th>Repository<th>Ok<th>Refused or not sent<th>Unknown{}</table>\n\
         <h2>Faults</h2><table><tr><th>Round<th>Seconds<th>Fault<th>Fired<th>Detail{}</table>\n",
        escape(&summary.headline()),
        keys.concat(),
        plot(records, injections),
        checks.concat(),
        repositories.collect::<String>(),
        faults.collect::<String>(),
        seed = summary.seed,
    )
}

fn plot(records: &[Record], injections: &[Injection]) -> String {
    let ends = records.iter().map(|record| seconds(record.start_us)).chain(injections.iter().map(|fault| fault.end_s));
    let end_s = ends.fold(1.0, f64::max);
    let (width, height) = (x(end_s) + RIGHT_PX, BOTTOM_PX + 24.0);
    let bands: String = injections.iter().map(band).collect();
    format!(
        "<svg width={width} height={height} role=img aria-label=\"Latency against faults\">{bands}{}{}</svg>",
        axes(end_s),
        points(records)
    )
}

fn band(Injection { round, fault, start_s, end_s, fired, detail }: &Injection) -> String {
    let lane = fault.lane() as usize;
    let (left, top) = (x(*start_s), ROW_PX * (2 * lane + round % 2) as f64);
    let (width, fill) = ((x(*end_s) - left).max(2.0), ["#8e6bbf", "#3a9c7a", "#8a8f99"][lane]);
    format!(
        "<g><title>{fault}: {}</title>\
         <rect x={left} y={TOP_PX} width={width} height={} fill={fill} opacity=\".1\"/>\
         <rect x={left} y={top} width={width} height={} fill={fill} opacity=\".4\"/>\
         <text x={} y={}>{fault}{}</text></g>",
        escape(detail),
        BOTTOM_PX - TOP_PX,
        ROW_PX - 2.0,
        left + 2.0,
        top + 11.0,
        if *fired { "" } else { " (missed)" },
    )
}

fn axes(end_s: f64) -> String {
    let label = |x: f64, y: f64, anchor, text: &str| format!("<text x={x} y={y} text-anchor={anchor}>{text}</text>");
    let mut svg = String::new();
    for (row, lane) in Lane::ALL.into_iter().enumerate() {
        svg += &label(LEFT_PX - 6.0, ROW_PX * (2 * row + 1) as f64 + 3.0, "end", &format!("{lane:?}"));
    }
    for (down, name) in DECADES.into_iter().enumerate() {
        let level = (TOP_PX + (TOP_LOG - 1.0 + down as f64) * DECADE_PX).round();
        svg += &format!("<path d=\"M{LEFT_PX} {level}H{}\" stroke=\"#ccd1da\"/>", x(end_s));
        svg += &label(LEFT_PX - 6.0, level + 4.0, "end", name);
    }
    for time_s in (0..=end_s as usize).step_by(TICK_S) {
        svg += &label(x(time_s as f64), BOTTOM_PX + 16.0, "middle", &format!("{time_s} s"));
    }
    svg
}

/// One path for each outcome and density, with the rarer outcomes on top.
fn points(records: &[Record]) -> String {
    let cell = |px: f64| ((px / CELL_PX).floor() * CELL_PX) as u32;
    let mut cells = BTreeMap::<_, u32>::new();
    for record in records {
        let place = (cell(x(seconds(record.start_us))), cell(y(record.latency_s())));
        *cells.entry((record.outcome.certainty(), place)).or_default() += 1;
    }
    let mut paths = BTreeMap::<_, String>::new();
    for ((certainty, (left, top)), count) in cells {
        let opacity_percent = match count {
            _ if certainty == Certainty::Unknown => 100,
            1 => 35,
            2..6 => 65,
            _ => 100,
        };
        paths.entry((certainty, opacity_percent)).or_default().push_str(&format!("M{left} {top}h{CELL_PX}"));
    }
    let path = |((certainty, opacity), squares)| {
        format!("<path d=\"{squares}\" stroke={} stroke-width={CELL_PX} opacity=\"{opacity}%\"/>", colour(certainty))
    };
    paths.into_iter().map(path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::script::*;
    use crate::faults::Fault;
    use crate::findings::Finding;

    #[test]
    fn what_a_server_said_is_escaped() {
        let text = "<script>".to_owned();
        let findings = vec![Finding { check: Check::Answers, violation: true, text: text.clone() }];
        let injection =
            Injection { round: 1, fault: Fault::Bridge, start_s: 0.0, end_s: 1.0, fired: true, detail: text };
        let page = page(&Summary { findings, ..Summary::default() }, &[], &[injection]);
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    }

    #[test]
    fn the_page_does_not_grow_with_the_load() {
        let records: Vec<_> = (0..50_000).map(|n| at(n * 20..n * 20 + n % 9000, get("b", "k"), done())).collect();
        assert!(page(&Summary::default(), &records, &[]).len() < 20_000);
    }
}
