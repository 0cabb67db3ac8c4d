//! Line and bar charts as SVG.

use super::text::{escape, short};

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 360.0;
/// The edges of the plot, which leave room for the title, the axes and the legend.
const LEFT: f64 = 60.0;
const RIGHT: f64 = 455.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = 312.0;
/// These colours are distinct for readers who confuse red and green.
const COLOURS: [&str; 8] =
    ["#0072b2", "#56b4e9", "#009e73", "#777777", "#e69f00", "#cc79a7", "#d55e00", "#000000"];

/// What one direction of a line chart shows.
#[derive(Debug)]
pub struct Axis {
    label: String,
    is_logarithmic: bool,
}

impl Axis {
    /// An even scale from 0.
    pub fn linear(label: impl Into<String>) -> Self {
        Self { label: label.into(), is_logarithmic: false }
    }

    /// A scale of powers of ten. Values that are not above 0 are left out.
    pub fn logarithmic(label: impl Into<String>) -> Self {
        Self { label: label.into(), is_logarithmic: true }
    }

    fn can_show(&self, value: f64) -> bool {
        value.is_finite() && (value > 0.0 || !self.is_logarithmic && value == 0.0)
    }

    /// Round values, of which the first and the last enclose `values`.
    fn ticks(&self, values: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
        let highest = values.clone().reduce(f64::max).filter(|&value| value > 0.0).unwrap_or(1.0);
        if self.is_logarithmic {
            let first = values.fold(highest, f64::min).log10().floor() as i32;
            let last = (highest.log10().ceil() as i32).max(first + 1);
            return (first..=last).map(|power| 10f64.powi(power)).collect();
        }
        let power = 10f64.powf((highest / 6.0).log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
        let step = steps.find(|step| highest / step <= 6.0).unwrap_or(10.0 * power);
        (0..=(highest / step).ceil() as u32).map(|count| f64::from(count) * step).collect()
    }

    /// How far along `ticks` the value lies, from 0 to 1.
    fn share(&self, ticks: &[f64], value: f64) -> f64 {
        let scaled = |value: f64| if self.is_logarithmic { value.log10() } else { value };
        let first = scaled(ticks[0]);
        let last = scaled(ticks[ticks.len() - 1]);
        (scaled(value) - first) / (last - first)
    }
}

type Series = (String, Vec<(f64, f64)>);

/// A picture of some figures.
#[derive(Debug)]
pub struct Chart {
    title: String,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Lines { x: Axis, y: Axis, lines: Vec<Series>, bound: Option<f64> },
    Bars { unit: String, bars: Vec<(String, f64)> },
}

impl Chart {
    /// A line chart with no lines yet.
    pub fn lines(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self { title: title.into(), kind: Kind::Lines { x, y, lines: Vec::new(), bound: None } }
    }

    /// A bar for each named value.
    pub fn bars(
        title: impl Into<String>,
        unit: impl Into<String>,
        bars: impl IntoIterator<Item = (impl ToString, f64)>,
    ) -> Self {
        let bars = bars.into_iter().map(|(name, value)| (name.to_string(), value)).collect();
        Self { title: title.into(), kind: Kind::Bars { unit: unit.into(), bars } }
    }

    /// Adds a line through `points`, from left to right.
    pub fn add_line(&mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        if let Kind::Lines { x, y, lines, .. } = &mut self.kind {
            let mut points: Vec<_> = points
                .into_iter()
                .filter(|point| x.can_show(point.0) && y.can_show(point.1))
                .collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            lines.push((name.into(), points));
        }
    }

    /// Draws a dashed line across a line chart at this height.
    pub fn set_bound(&mut self, height: f64) {
        if let Kind::Lines { bound, .. } = &mut self.kind {
            *bound = Some(height);
        }
    }

    pub(super) fn to_svg(&self) -> String {
        let body = match &self.kind {
            Kind::Lines { x, y, lines, bound } => draw_lines(x, y, lines, *bound),
            Kind::Bars { unit, bars } => draw_bars(unit, bars),
        };
        let title = escape(&self.title);
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {HEIGHT}' role='img' \
             font-family='system-ui, sans-serif' font-size='12' fill='#344054'><title>{title}</title>\
             <rect width='100%' height='100%' fill='#fff'/>\
             <text x='14' y='24' font-size='15' font-weight='600'>{title}</text>\n{body}</svg>\n"
        )
    }
}

fn draw_lines(x: &Axis, y: &Axis, lines: &[Series], bound: Option<f64>) -> String {
    let points = lines.iter().flat_map(|(_, points)| points);
    let x_ticks = x.ticks(points.clone().map(|point| point.0));
    let y_ticks = y.ticks(points.map(|point| point.1).chain(bound));
    let across = |value| LEFT + (RIGHT - LEFT) * x.share(&x_ticks, value);
    let down = |value| BOTTOM - (BOTTOM - TOP) * y.share(&y_ticks, value);
    let mut svg = text((LEFT + RIGHT) / 2.0, HEIGHT - 10.0, "middle", &x.label);
    svg += &format!(
        "<g transform='rotate(-90)'>{}</g>",
        text(-(TOP + BOTTOM) / 2.0, 18.0, "middle", &y.label)
    );
    for &tick in &x_ticks {
        svg += &path(&[(across(tick), TOP), (across(tick), BOTTOM)], "stroke='#e8eaee'");
        svg += &text(across(tick), BOTTOM + 17.0, "middle", &short(tick));
    }
    for &tick in &y_ticks {
        svg += &path(&[(LEFT, down(tick)), (RIGHT, down(tick))], "stroke='#e8eaee'");
        svg += &text(LEFT - 7.0, down(tick) + 4.0, "end", &short(tick));
    }
    if let Some(height) = bound.map(down) {
        svg += &path(&[(LEFT, height), (RIGHT, height)], "stroke='#c62828' stroke-dasharray='5 4'");
    }
    for (index, (name, points)) in lines.iter().enumerate() {
        let placed: Vec<_> = points.iter().map(|point| (across(point.0), down(point.1))).collect();
        svg += &draw_line(index, name, &placed);
    }
    svg
}

fn draw_line(index: usize, name: &str, points: &[(f64, f64)]) -> String {
    let colour = COLOURS[index % COLOURS.len()];
    let legend = TOP + 8.0 + 20.0 * index as f64;
    let mut svg = path(points, &format!("stroke='{colour}' stroke-width='2'"));
    for (x, y) in points.iter().chain(&[(RIGHT + 18.0, legend)]) {
        svg += &format!("<circle cx='{x:.1}' cy='{y:.1}' r='3' fill='{colour}'/>");
    }
    svg + &text(RIGHT + 27.0, legend + 4.0, "start", name)
}

fn draw_bars(unit: &str, bars: &[(String, f64)]) -> String {
    let left = 130.0;
    let longest = WIDTH - 200.0;
    let highest = bars.iter().map(|bar| bar.1).fold(f64::MIN_POSITIVE, f64::max);
    let pitch = ((BOTTOM + 10.0 - TOP) / bars.len() as f64).min(56.0);
    let mut svg = text(left + longest / 2.0, HEIGHT - 10.0, "middle", unit);
    for (index, (name, value)) in bars.iter().enumerate() {
        let middle = TOP + pitch * (index as f64 + 0.5);
        let end = left + longest * value.max(0.0) / highest;
        let colour = COLOURS[index % COLOURS.len()];
        let stroke = format!("stroke='{colour}' stroke-width='{:.1}'", pitch * 0.65);
        svg += &path(&[(left, middle), (end, middle)], &stroke);
        svg += &text(left - 8.0, middle + 4.0, "end", name);
        svg += &text(end + 8.0, middle + 4.0, "start", &short(*value));
    }
    svg
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{}</text>\n", escape(words))
}

fn path(points: &[(f64, f64)], style: &str) -> String {
    let points: String = points.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
    format!("<polyline points='{points}' fill='none' {style}/>\n")
}
