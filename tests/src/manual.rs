//! Reads the manual's Markdown pages, so that tests can compile, load and run their samples.

use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

/// A fenced code block of a page.
pub struct Sample {
    /// The page and the line of the opening fence, such as `docs/guide.md:12`.
    pub place: String,
    /// The first word after the opening fence, such as `rust` or `sh`.
    pub language: String,
    pub text: String,
    /// The text of an HTML comment that stands directly before the block, or an empty string.
    pub marker: String,
}

impl Sample {
    /// The file that the block's first line names in a comment, as in `// tests/ops.rs` or
    /// `# hwtest.toml`.
    pub fn file(&self) -> Option<&str> {
        let line = self.text.lines().next()?;
        let name = line.strip_prefix("// ").or_else(|| line.strip_prefix("# "))?;
        (name.contains('.') && !name.contains(' ')).then_some(name)
    }
}

/// Returns the code blocks of a page, in order.
pub fn samples(page: &Path) -> Vec<Sample> {
    let source = fs::read_to_string(page).unwrap();
    let (mut samples, mut open, mut marker) = (Vec::new(), None, String::new());
    for (event, range) in Parser::new(&source).into_offset_iter() {
        match (event, &mut open) {
            (Event::Html(html), _) => {
                marker = html.trim().trim_start_matches("<!--").trim_end_matches("-->").into();
            }
            (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))), _) => {
                let line = source[..range.start].lines().count() + 1;
                open = Some(Sample {
                    place: format!("{}:{line}", page.display()),
                    language: info.split(',').next().unwrap_or_default().to_owned(),
                    text: String::new(),
                    marker: std::mem::take(&mut marker).trim().to_owned(),
                });
            }
            (Event::Text(text), Some(sample)) => sample.text += &text,
            (Event::Text(_), None) => marker.clear(),
            (Event::End(TagEnd::CodeBlock), _) => samples.extend(open.take()),
            _ => {}
        }
    }
    samples
}
