//! One self-contained page. Its content is data, from which its script builds only what is looked at; so users' text
//! never passes through markup.

use std::collections::HashMap;
use std::io::{self, Write};

use serde::Serialize;

use hwtest_engine::text::markup;
use hwtest_runtime::json;

/// `data` declares the constants that the scripts read. Some CI systems run no script, and show `summary` instead.
pub(super) fn write(
    title: &str,
    summary: &[String],
    scripts: &[&str],
    out: &mut dyn Write,
    data: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let summary = String::from_iter(summary.iter().map(|line| format!("<p>{}</p>", markup(line))));
    let mut parts = include_str!("page.html").split("{{}}");
    for (text, part) in
        [title, include_str!("style.css"), title, &summary, ""].iter().zip(&mut parts)
    {
        write!(out, "{part}{text}")?;
    }
    data(out)?;
    write!(out, "{}{}", include_str!("elements.js"), scripts.concat())?;
    parts.try_for_each(|end| out.write_all(end.as_bytes()))
}

/// Nothing in it can end the script, or look like a tag.
pub(super) fn literal(value: &impl Serialize) -> io::Result<String> {
    Ok(json::text(value)?.replace('<', r"\u003c"))
}

/// Text that many results repeat is written once, and named by its position.
#[derive(Default)]
pub(super) struct Words {
    pub(super) all: Vec<String>,
    positions: HashMap<String, usize>,
}

impl Words {
    pub(super) fn add(&mut self, text: &str) -> usize {
        self.positions.get(text).copied().unwrap_or_else(|| {
            self.all.push(text.to_owned());
            *self.positions.entry(text.to_owned()).or_insert(self.all.len() - 1)
        })
    }
}
