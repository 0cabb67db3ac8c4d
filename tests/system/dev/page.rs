//! The files and the login that `fangate dev` serves.

use super::Project;
use crate::support::eventually;
use crate::support::manual::block_with;

#[test]
fn the_page_and_the_sdk_are_served_and_the_page_learns_of_a_save() {
    let project = Project::new();
    let dev = project.start("");
    let (head, page) = dev.get("/");
    assert!(head.contains("text/html") && head.contains("Cache-Control: no-store"), "{head}");
    let version: String = serde_json::from_str(&dev.get("/fangate/version").1).unwrap();
    assert!(page.contains("Mine") && page.contains(&format!("reload.js?version={version}")));
    for module in ["fangate.js", "map.js", "reload.js"] {
        assert!(dev.get(&format!("/fangate/{module}")).0.contains("text/javascript"), "{module}");
    }
    assert!(dev.get("/messages.js").1.contains("export"));
    project.save("web/my style.css", "body {}");
    eventually("the version changes", || !dev.get("/fangate/version").1.contains(&version));
    assert_eq!(dev.get("/my%20style.css?v=2").1, "body {}");
    dev.stop();
}

#[test]
fn no_file_outside_web_is_served() {
    let project = Project::new();
    project.write("web/.env", "secret");
    std::os::unix::fs::symlink("../.fangate", project.path("web/keys")).unwrap();
    let dev = project.start("");
    let absolute = project.path("map.toml").display().to_string().replace(' ', "%20");
    for path in [
        "/../map.toml",
        "/%2e%2e/map.toml",
        "/%2e%2e%2f.fangate%2ftoken.key",
        "/fangate/../../map.toml",
        "/keys/token.key",
        "/.env",
        "/%00",
        &absolute,
        &format!("/{absolute}"),
    ] {
        assert!(dev.get(path).0.starts_with("HTTP/1.1 404"), "{path}");
    }
    dev.stop();
}

#[test]
fn only_the_servers_own_page_gets_a_token() {
    let project = Project::new();
    let dev = project.start("");
    let own = dev.address();
    let status = |headers: String| dev.request("/login?user=ada", &headers).0[9..12].to_owned();
    let same_origin = format!("Origin: http://{own}\r\nSec-Fetch-Site: same-origin\r\n");
    assert_eq!(status(format!("Host: {own}\r\n{same_origin}")), "200");
    for headers in [
        String::new(),
        "Host: other.example\r\n".into(),
        "Host: localhost.other.example\r\n".into(),
        format!("Host: {own}\r\nOrigin: https://other.example\r\n"),
        format!("Host: {own}\r\nOrigin: http://127.0.0.1:1\r\n"),
        format!("Host: {own}\r\nOrigin: null\r\n"),
        format!("Host: {own}\r\nSec-Fetch-Site: cross-site\r\n"),
    ] {
        assert_eq!(status(headers.clone()), "403", "{headers}");
    }
    dev.stop();
}

#[test]
fn a_login_checks_the_name_and_passes_further_fields_to_the_game() {
    let project = Project::new();
    let dev = project.start("");
    for query in ["", "user=", "user=a%0Ab", &format!("user={}", "a".repeat(300))] {
        assert!(dev.get(&format!("/login?{query}")).0.starts_with("HTTP/1.1 400"), "{query}");
    }
    assert_eq!(dev.play("user=zoe&name=Zo%C3%AB").own().name, "Zoë");
    dev.stop();
}

#[test]
fn a_login_has_the_fields_that_the_manual_shows() {
    let shown = block_with(include_str!("../../../docs/game/dev.md"), "\"token\"");
    let shown: serde_json::Value = serde_json::from_str(shown).unwrap();
    let project = Project::new();
    let dev = project.start("");
    let login = dev.login("user=ada");
    let [shown, given] = [&shown, &login].map(|it| Vec::from_iter(it.as_object().unwrap().keys()));
    assert_eq!(shown, given);
    dev.stop();
}
