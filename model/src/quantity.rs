//! Sizes and counts, as people read them.

/// As `1.5 MiB`.
pub fn format_size(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024) as usize;
    match power.checked_sub(1) {
        None => format!("{bytes} B"),
        Some(index) => format!("{:.1} {}iB", bytes as f64 / 1024f64.powi(power as i32), &"KMGTPE"[index..=index]),
    }
}

/// As `1,000,000`.
pub fn format_number(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", format_number(number / 1000), number % 1000),
    }
}

/// As `1 file` or `2,000 files`.
pub fn format_count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", format_number(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_the_edges() {
        assert_eq!([0, 1023, 1536, u64::MAX].map(format_size), ["0 B", "1023 B", "1.5 KiB", "16.0 EiB"]);
        let counts = [0, 1, 999, 1_002_003].map(|count| format_count(count, "row"));
        assert_eq!(counts, ["0 rows", "1 row", "999 rows", "1,002,003 rows"]);
    }
}
