//! How numbers are written.

use crate::results::{Run, Series, Unit};

pub const ABSENT: &str = "–";

/// Three significant digits or more, with commas between thousands.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 99.95 || size.fract() == 0.0 => 0,
        9.995.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    let mut text = format!("{value:.decimals$}");
    let digits = if decimals == 0 { text.len() } else { 0 };
    (1..digits.div_ceil(3)).for_each(|group| text.insert(digits - 3 * group, ','));
    text
}

pub fn time(seconds: f64) -> String {
    match seconds {
        0.9995.. => format!("{} s", number(seconds)),
        0.000_999_5.. => format!("{} ms", number(seconds * 1e3)),
        _ => format!("{} µs", number((seconds * 1e6).round())),
    }
}

pub fn milliseconds(ms: Option<f64>) -> String {
    ms.map_or(ABSENT.into(), |ms| time(ms / 1e3))
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn verdict(met: bool) -> String {
    if met { "yes" } else { "**no**" }.into()
}

pub fn quantity(value: f64, unit: Unit, timed_out: bool) -> String {
    let text = match unit {
        Unit::Seconds => time(value),
        Unit::PerSecond => format!("{}/s", number(value)),
        Unit::Ratio => format!("{}×", number(value)),
        Unit::Calls => number(value),
    };
    if timed_out { format!("more than {text}") } else { text }
}

/// The median, and how far the furthest run lies from it.
pub fn with_spread(series: &Series) -> String {
    let median = series.value();
    let text = quantity(median, series.unit(), series.timed_out());
    if series.runs.len() < 2 || median == 0.0 || series.timed_out() {
        return text;
    }
    let furthest = series.runs.iter().map(|run| (run.value - median).abs()).fold(0.0, f64::max);
    format!("{text} ±{}", percent(furthest / median))
}

/// How many cores that processor time kept busy.
pub fn cores(series: &Series, cpu_s: fn(&Run) -> f64) -> String {
    let cores = series.median(|run| (run.elapsed_s > 0.0).then(|| cpu_s(run) / run.elapsed_s));
    cores.map_or(ABSENT.into(), |cores| format!("{cores:.1}"))
}

/// One line of progress.
pub fn summary(run: &Run) -> String {
    let mut parts = vec![
        format!("{:>10}", quantity(run.value, run.unit, run.timed_out)),
        format!("p50 {}, p99 {} of {}", milliseconds(run.p50_ms), milliseconds(run.p99_ms), run.operations),
    ];
    if let Some(server_s) = run.server_cpu_s {
        let each = time(server_s / run.operations.max(1) as f64);
        let (generator_s, other_s) = (run.generator_cpu_s, run.other_cpu_s);
        parts.push(format!("CPU {server_s:.2} s ({each} each), generator {generator_s:.2} s, other {other_s:.2} s"));
    }
    parts.extend(run.peak_mib.values().copied().reduce(f64::max).map(|mib| format!("{mib:.0} MiB")));
    parts.extend(run.details.iter().map(|(name, value)| format!("{name} {}", number(*value))));
    parts.extend(run.first_failure.iter().map(|first| format!("{} FAILED, first: {}", run.failures, first.trim())));
    parts.join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_and_times_choose_their_unit() {
        let numbers = [1_234_567.8, 1000.0, 999.6, 99.96, 12.34, 1.234, 5.0, 0.0123].map(number);
        assert_eq!(numbers, ["1,234,568", "1,000", "1,000", "100", "12.3", "1.23", "5", "0.012"]);
        assert_eq!([61.27, 0.9999, 0.012_34, 0.000_045_6].map(time), ["61.3 s", "1.00 s", "12.3 ms", "46 µs"]);
    }
}
