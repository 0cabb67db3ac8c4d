//! `fangate doctor`, and settings as people write them.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use crate::support::operator::printed;
use crate::support::{Gateway, fangate, write_starter};

/// Whether it passed, and the finding whose text holds `words`.
fn doctor(config: &Path, clients: &str, words: &str) -> (bool, Value) {
    let mut command = fangate();
    let output = command
        .args(["doctor", "--json", "--clients", clients, "--config"])
        .arg(config)
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let findings = report["findings"].as_array().unwrap();
    assert_eq!(output.status.success(), findings.iter().all(|it| it["verdict"] != "fail"));
    let finding = findings.iter().find(|it| it["found"].as_str().unwrap().contains(words));
    (output.status.success(), finding.unwrap_or_else(|| panic!("no {words} in {report}")).clone())
}

#[test]
fn a_readable_key_is_found_and_the_printed_command_mends_it() {
    let folder = tempfile::Builder::new().prefix("it's a ").tempdir().unwrap();
    let config = write_starter(folder.path()).config;
    std::fs::set_permissions(folder.path().join("link.key"), PermissionsExt::from_mode(0o644))
        .unwrap();
    let (passed, finding) = doctor(&config, "10", "link.key");
    assert!(!passed && finding["verdict"] == "fail");
    let mut shell = std::process::Command::new("sh");
    assert!(shell.args(["-c", finding["fix"].as_str().unwrap()]).status().unwrap().success());
    assert_eq!(doctor(&config, "10", "link.key").1["verdict"], "ok");
}

#[test]
fn the_nats_settings_and_secret_are_judged() {
    let folder = tempfile::tempdir().unwrap();
    let config = write_starter(folder.path()).config;
    let settings = "nats_url = ['nats://127.0.0.1:1']\nnats_credentials = 'nats.secret'\n";
    std::fs::write(&config, settings.to_owned() + &std::fs::read_to_string(&config).unwrap())
        .unwrap();
    let (passed, finding) = doctor(&config, "10", "nats.secret");
    assert!(!passed && finding["verdict"] == "fail");

    let secret = folder.path().join("nats.secret");
    std::fs::write(&secret, "hunter2\n").unwrap();
    for (mode, verdict) in [(0o644, "fail"), (0o600, "ok")] {
        std::fs::set_permissions(&secret, PermissionsExt::from_mode(mode)).unwrap();
        assert_eq!(doctor(&config, "10", "nats.secret").1["verdict"], verdict);
    }
}

#[test]
fn a_certificate_is_judged_by_its_end() {
    let folder = tempfile::tempdir().unwrap();
    let config = write_starter(folder.path()).config;
    let text = std::fs::read_to_string(&config).unwrap().replace("# tls_", "tls_");
    std::fs::write(&config, text).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    std::fs::write(folder.path().join("privkey.pem"), key.serialize_pem()).unwrap();
    for (days, verdict) in [(0, "fail"), (5, "warn"), (60, "ok")] {
        let mut terms = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
        let now = std::time::UNIX_EPOCH.elapsed().unwrap();
        terms.not_after =
            rcgen::date_time_ymd(1970, 1, 1) + now + std::time::Duration::from_hours(24 * days)
                - std::time::Duration::from_secs(60);
        std::fs::write(folder.path().join("fullchain.pem"), terms.self_signed(&key).unwrap().pem())
            .unwrap();
        assert_eq!(doctor(&config, "10", "fullchain.pem").1["verdict"], verdict);
    }
}

#[test]
fn the_limits_are_those_of_the_running_gateway() {
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", r#"ulimit -n 2000; exec "$0" "$@""#, &crate::support::binary()]);
    let gateway = Gateway::start_with(limited, "auto", "", |_| {});
    let socket = gateway.ready.control_socket.clone().unwrap();
    gateway.edit_config(|text| format!("{text}control_socket = {socket:?}\n"));
    let verdict = |clients| {
        doctor(&gateway.keys.config, clients, "2000 for the running").1["verdict"].clone()
    };
    assert_eq!([verdict("900"), verdict("5000")], ["ok", "fail"]);
}

#[test]
fn files_from_another_editor_in_a_deep_folder_work() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("é ".repeat(40) + "x");
    let config = write_starter(&folder).config;
    for name in ["gateway.toml", "gateway.key", "link.key", "token.key"] {
        let mut text = std::fs::read_to_string(folder.join(name)).unwrap();
        if name == "gateway.toml" {
            text +=
                "flush_interval = '16ms'\nmax_byte_rate = \"2 MiB\"\nmemory_budget = 2_097_152\n";
        }
        std::fs::write(folder.join(name), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")))
            .unwrap();
    }
    let run = |arguments: &str| {
        let mut command = fangate();
        command.current_dir("/").args(arguments.split(' ')).arg("--config").arg(&config);
        command
    };
    let settings = printed(run("gateway --check").output().unwrap());
    for line in
        ["flush_interval = \"16ms\"", "max_byte_rate = \"2MiB\"", "memory_budget = \"2MiB\""]
    {
        assert!(settings.contains(line), "{settings}");
    }
    let ports = "--listen 127.0.0.1:0 --backend-listen 127.0.0.1:0 --metrics-listen=";
    let mut gateway = crate::support::Process::spawn(&mut run(&format!("gateway {ports}")));
    assert!(gateway.read_line().contains("gateway.sock"));
    assert!(printed(run("ctl status").output().unwrap()).contains("uptime_s"));
}
