//! Keeps the links of a Markdown page working when it is copied out of our repository.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A link or an image with a relative path. The `/` or `.` tells it from code such as `hooks[0](cx)`.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?<image>!?)\[(?<label>[^\[\]]*)\]\((?<path>[\w-]*[./][\w./-]*)(?<anchor>#[^)]*)?\)",
    )
    .expect("the pattern is valid")
});

/// Rewrites the page that moves from `old` to `new`. `place` says where each target moves to. Of a
/// link whose target stays behind, the label and the path in Fangate's source remain.
pub fn redirect(
    page: &str,
    old: &Path,
    new: &Path,
    place: impl Fn(&Path) -> Option<PathBuf>,
) -> String {
    let rewrite = |link: &Captures| {
        let target = normalise(&old.with_file_name(&link["path"]));
        let (image, label) = (&link["image"], &link["label"]);
        let anchor = link.name("anchor").map_or("", |anchor| anchor.as_str());
        match place(&target) {
            Some(target) => {
                format!("{image}[{label}]({}{anchor})", relative(new, &target).display())
            }
            None => format!("{label} (`{}` in Fangate's source)", target.display()),
        }
    };
    LINK.replace_all(page, rewrite).into_owned()
}

fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = normal.pop(),
            Component::CurDir => {}
            name => normal.push(name),
        }
    }
    normal
}

/// The way from a page to `target`. Both paths start at the project's folder.
fn relative(page: &Path, target: &Path) -> PathBuf {
    let mut way = PathBuf::new();
    for folder in page.ancestors().skip(1) {
        if let Ok(rest) = target.strip_prefix(folder) {
            return way.join(rest);
        }
        way.push("..");
    }
    unreachable!("the last ancestor is empty, and so starts every path")
}
