//! Numbers and words as a report shows them.

/// A number to three digits, with `k`, `M` or `G`.
pub fn short(number: f64) -> String {
    let units = [(999.5e6, 1e9, "G"), (999.5e3, 1e6, "M"), (999.5, 1e3, "k")];
    let (_, scale, unit) =
        units.into_iter().find(|(from, ..)| number.abs() >= *from).unwrap_or((0.0, 1.0, ""));
    let scaled = number / scale;
    let decimals = [99.95, 9.995].iter().filter(|&&bound| scaled.abs() < bound).count();
    let digits = format!("{scaled:.decimals$}");
    let digits =
        if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{unit}")
}

/// Makes `text` safe inside HTML and SVG.
pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.0, 0.25, 10.0, 100.0, 999.7, 1234.0, 20e6, 123.4e9].map(short);
        assert_eq!(shown, ["0", "0.25", "10", "100", "1k", "1.23k", "20M", "123G"]);
    }
}
