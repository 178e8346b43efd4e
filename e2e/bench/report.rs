//! Figures, and the table that compares them with their targets.

/// Repeated measurements of one thing.
#[derive(Clone)]
pub struct Series {
    name: String,
    unit: &'static str,
    sorted: Vec<f64>,
}

impl Series {
    pub fn new(name: &str, unit: &'static str, values: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted: Vec<f64> = values.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let name = name.into();
        Self { name, unit, sorted }
    }

    fn median(&self) -> f64 {
        let count = self.sorted.len();
        f64::midpoint(self.sorted[(count - 1) / 2], self.sorted[count / 2])
    }

    fn highest(&self) -> f64 {
        self.sorted[self.sorted.len() - 1]
    }

    pub fn describe(&self) -> String {
        let Self { name, unit, sorted } = self;
        let figure = format!("{name:<28}{:>8.1} {unit}", self.median());
        match sorted.len() {
            1 => figure,
            count => format!(
                "{figure}  ({:.1} to {:.1}, n={count})",
                sorted[0],
                self.highest()
            ),
        }
    }
}

/// One result of the benchmark, and whether it met its target.
pub struct Row {
    pub title: String,
    pub details: Vec<String>,
    pub met: bool,
}

impl Row {
    /// A row whose target is that the ratio of the medians does not exceed `max`.
    pub fn ratio(title: &str, ours: &Series, base: &Series, max: f64) -> Self {
        let ratio = ours.median() / base.median();
        let verdict = format!("ratio {ratio:.2}, target {max:.2} or less");
        Self {
            title: title.into(),
            details: vec![ours.describe(), base.describe(), verdict],
            met: ratio <= max,
        }
    }

    /// A row whose target is that no value exceeds `max`.
    pub fn ceiling(title: &str, series: &[Series], max: f64) -> Self {
        let target = format!("target {max} {} or less", series[0].unit);
        Self {
            title: title.into(),
            details: series
                .iter()
                .map(Series::describe)
                .chain([target])
                .collect(),
            met: series.iter().all(|it| it.highest() <= max),
        }
    }
}

pub fn print(rows: &[Row]) {
    println!("Figures are medians, with the lowest and highest in brackets.");
    for row in rows {
        println!(
            "\n{:<7}{}",
            if row.met { "met" } else { "MISSED" },
            row.title
        );
        for detail in &row.details {
            println!("         {detail}");
        }
    }
}
