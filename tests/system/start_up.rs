//! The commands that set a gateway up, and what it says when it cannot start.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Output};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{self, KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use fangate_gateway::Io;
use fangate_wire::{PublicKey, Reason};
use tempfile::TempDir;

use crate::support::operator::{self, assert_fails};
use crate::support::{Client, Gateway, Process, eventually, fangate};

fn run(folder: &Path, arguments: &str) -> Output {
    fangate().current_dir(folder).args(arguments.split_whitespace()).output().unwrap()
}

#[track_caller]
fn printed(folder: &Path, arguments: &str) -> String {
    let output = run(folder, arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

fn initialised() -> TempDir {
    let folder = TempDir::new().unwrap();
    printed(folder.path(), "init .");
    folder
}

#[test]
fn init_keeps_keys_private_and_never_overwrites() {
    let folder = initialised();
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    let check = printed(folder.path(), "gateway --config gateway.toml --check");
    for name in ["gateway.key", "link.key", "token.key"] {
        assert_eq!(
            folder.path().join(name).metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
        assert!(check.contains(name) && !check.contains(read(name).trim()));
    }
    assert_eq!(
        printed(folder.path(), "keygen --public-of gateway.key"),
        read("gateway.pub").trim()
    );

    let before = read("gateway.key");
    assert_fails(run(folder.path(), "init ."), &["exists"]);
    assert_fails(run(folder.path(), "keygen --out gateway.key"), &["gateway.key", "exists"]);
    assert_eq!(read("gateway.key"), before);
}

/// What `--check` prints for a file that names only its keys.
fn settings_of_a_short_file(server: &str, text: &str) -> String {
    let folder = initialised();
    std::fs::write(folder.path().join("short.toml"), text).unwrap();
    let mut command = fangate();
    command.current_dir(&folder);
    let output = command.args([server, "--config", "short.toml", "--check"]).output().unwrap();
    let folder = folder.path().canonicalize().unwrap();
    operator::printed(output).replace(folder.to_str().unwrap(), "SITE")
}

#[test]
fn a_short_gateway_file_gets_the_whole_product() {
    let keys = "secret_keys = 'gateway.key'\nlink_keys = 'link.key'\ntoken_keys = 'token.key'";
    let settings = settings_of_a_short_file("gateway", keys);
    for line in [
        r#"resume_window = "30s""#,
        "lane = true",
        r#"route_fallback = "10s""#,
        "reattach_rate = 10000",
        r#"state_folder = "SITE/state""#,
        r#"control_socket = "SITE/short.sock""#,
    ] {
        assert!(settings.lines().any(|found| found == line), "no {line} in\n{settings}");
    }
}

#[test]
fn a_short_map_file_gets_the_whole_product() {
    let settings = settings_of_a_short_file("map", "link_key = 'link.key'");
    for line in [
        r#"client_budget = "64KiB""#,
        "max_ghosts = 512",
        r#"store = "SITE/store.db""#,
        r#"control_socket = "SITE/short.sock""#,
    ] {
        assert!(settings.lines().any(|found| found == line), "no {line} in\n{settings}");
    }
}

#[test]
fn a_gateway_serves_though_it_cannot_have_its_default_control_socket() {
    let folder = initialised();
    std::fs::create_dir(folder.path().join("gateway.sock")).unwrap();
    let flags = "--listen 127.0.0.1:0 --backend-listen 127.0.0.1:0 --metrics-listen= --workers 1";
    let mut command = fangate();
    command.current_dir(&folder).args(["gateway", "--config", "gateway.toml"]);
    let mut gateway = Process::spawn(command.args(flags.split(' ')));
    assert!(gateway.read_line().contains(r#""control_socket":null"#));
    eventually("it warns", || gateway.log().contains("control_socket: cannot listen"));
}

#[test]
fn a_flag_beats_a_variable_and_that_beats_the_file() {
    let folder = initialised();
    let mut check = fangate();
    check.current_dir(&folder).args([
        "gateway",
        "--config",
        "gateway.toml",
        "--check",
        "--workers",
        "3",
    ]);
    let output =
        check.env("FANGATE_WORKERS", "2").env("FANGATE_AUDIENCE", "mine").output().unwrap();
    let settings = String::from_utf8(output.stdout).unwrap();
    assert!(
        settings.contains("\nworkers = 3\n") && settings.contains("\naudience = \"mine\"\n"),
        "{settings}"
    );

    std::fs::write(folder.path().join("printed.toml"), &settings).unwrap();
    assert_eq!(printed(folder.path(), "gateway --config printed.toml --check"), settings.trim());
}

#[test]
fn a_mistake_about_nats_is_named_and_a_password_is_not() {
    let folder = initialised();
    let check = |server: &str, flags: &str| {
        run(folder.path(), &format!("{server} --config {server}.toml --check {flags}"))
    };
    for server in ["gateway", "map"] {
        let output = check(server, "--nats-url nats://ann:hunter2@127.0.0.1");
        assert!(!format!("{output:?}").contains("hunter2"));
        assert_fails(output, &["nats_url", "nats_credentials"]);
        assert_fails(check(server, "--nats-ca gateway.pub"), &["`nats_url` is not"]);
        for (flags, words) in [
            ("--nats-cluster a.b", ["nats_cluster", "letters"]),
            ("--nats-credentials absent", ["absent", "No such file"]),
            ("--nats-ca gateway.pub", ["nats_ca", "no PEM certificate"]),
            ("--nats-key link.key", ["nats_certificate", "together"]),
        ] {
            assert_fails(check(server, &format!("--nats-url 127.0.0.1 {flags}")), &words);
        }
    }
    for (flags, words) in [
        ("--listen 0.0.0.0:7400", ["0.0.0.0:7400", "set `advertise`"]),
        ("--backend-listen [::]:7401", ["[::]:7401", "set `backend_advertise`"]),
        ("--nats-timeout 10s", ["nats_timeout", "handshake_timeout"]),
        ("--advertise example.com", ["example.com", "host:port"]),
        ("--websocket-advertise example.com:1", ["websocket_advertise", "wss://"]),
    ] {
        assert_fails(check("gateway", &format!("--nats-url 127.0.0.1 {flags}")), &words);
    }
}

#[test]
fn what_stops_start_up_is_named() {
    let folder = initialised();
    let start = |flags: &str| {
        run(
            folder.path(),
            &format!("gateway --backend-listen 127.0.0.1:0 --metrics-listen= {flags}"),
        )
    };
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_fails(
        start(&format!("--config gateway.toml --listen {address}")),
        &["listen", &address, "in use"],
    );
    assert_fails(start("--config absent.toml"), &["absent.toml", "No such file"]);
    assert_fails(
        start("--config gateway.toml --link-keys absent.key"),
        &["link_keys", "absent.key"],
    );
    assert_fails(
        start("--config gateway.toml --secret-keys gateway.pub"),
        &["gateway.pub", "fangate-secret-"],
    );
    assert_fails(
        start("--config gateway.toml --token-keys gateway.pub"),
        &["gateway.pub", "not an HS256 secret"],
    );
    assert_fails(start("--config gateway.toml --workers 9999"), &["--workers", "9999", "256"]);
    assert_fails(
        start("--config gateway.toml --idle-timeout 1s"),
        &["idle_timeout", "heartbeat_interval"],
    );
    assert_fails(
        start("--config gateway.toml --websocket-listen 192.0.2.1:1 --check"),
        &["cleartext", "tls_certificate"],
    );
    assert_fails(start(""), &["secret_keys", "fangate init"]);

    for (line, words) in [
        ("wokers = 2", ["bad.toml:2", "`wokers`", "`workers`"]),
        ("flush_interval = 16", ["bad.toml:2", "16", "unit"]),
    ] {
        std::fs::write(folder.path().join("bad.toml"), format!("# A comment\n{line}\n")).unwrap();
        assert_fails(start("--config bad.toml"), &words);
    }
}

/// The binary, under a seccomp filter that answers as Docker's default profile does.
fn without_io_uring() -> Command {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    const IO_URING_SETUP: i64 = 425;
    let denied = SeccompAction::Errno(rustix::io::Errno::PERM.raw_os_error() as u32);
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(
        [(IO_URING_SETUP, vec![])].into(),
        SeccompAction::Allow,
        denied,
        architecture,
    );
    // It binds the calling thread and its children, so each test calls this on a thread of its own.
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
    fangate()
}

#[test]
fn without_io_uring_auto_falls_back_and_uring_fails() {
    let story = || {
        let gateway = Gateway::start_with(without_io_uring(), "auto", "--max-clients 9", |_| {});
        assert_eq!(gateway.ready.io, Io::Epoll);
        let mut backend = gateway.backend("oman");
        let (mut client, handle) = gateway.player("ann", &mut backend);
        backend.round_trip(&mut client, 0, handle);
        let log = gateway.process.log();
        assert!(
            log.matches("WARN").count() == 1
                && log.contains("seccomp")
                && log.contains("allow io_uring_setup"),
            "{log}"
        );

        let flags =
            "--listen 127.0.0.1:0 --backend-listen 127.0.0.1:0 --metrics-listen= --io uring";
        assert_fails(
            run(gateway.folder(), &format!("gateway --config gateway.toml {flags}")),
            &["seccomp", "allow io_uring_setup"],
        );
    };
    std::thread::spawn(story).join().unwrap();
}

fn write_pem(path: &Path, label: &str, der: &[u8]) {
    std::fs::write(
        path,
        format!(
            "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
            BASE64_STANDARD.encode(der)
        ),
    )
    .unwrap();
}

fn write_key_pairs(folder: &Path) {
    let write = |name: &str, private: &[u8], public: &[u8]| {
        write_pem(&folder.join(format!("{name}.private")), "PRIVATE KEY", private);
        write_pem(&folder.join(format!("{name}.pem")), "PUBLIC KEY", public);
    };
    for name in ["EdDSA", "stranger"] {
        let pair = signature::Ed25519KeyPair::generate().unwrap();
        write(
            name,
            pair.to_pkcs8v1().unwrap().as_ref(),
            pair.public_key().as_der().unwrap().as_ref(),
        );
    }
    let pair =
        signature::EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    write(
        "ES256",
        pair.to_pkcs8v1().unwrap().as_ref(),
        pair.public_key().as_der().unwrap().as_ref(),
    );
    let pair = signature::RsaKeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
    write("RS256", pair.as_der().unwrap().as_ref(), pair.public_key().as_der().unwrap().as_ref());
}

#[test]
fn several_keys_of_each_kind_can_be_live() {
    let gateway =
        Gateway::start_with(fangate(), "auto", "--secret-keys gateway.key,next.key", |folder| {
            printed(folder, "keygen --out next.key");
            write_key_pairs(folder);
            let keys = ["EdDSA", "ES256", "RS256"].map(|name| {
                format!("{{ file = '{name}.pem', algorithm = '{name}', kid = '{name}' }}")
            });
            let (config, keys) =
                (folder.join("gateway.toml"), format!("['token.key', {}]", keys.join(", ")));
            std::fs::write(
                &config,
                std::fs::read_to_string(&config).unwrap().replace(r#"["token.key"]"#, &keys),
            )
            .unwrap();
        });
    let next: PublicKey = printed(gateway.folder(), "keygen --public-of next.key").parse().unwrap();
    let mint = "token --config gateway.toml --user ann";
    for signing in [
        "",
        "--signing-key EdDSA.private",
        "--signing-key ES256.private",
        "--signing-key RS256.private",
    ] {
        let token = printed(gateway.folder(), &format!("{mint} {signing}"));
        for key in [&gateway.keys.public_key, &next] {
            assert_eq!(Client::log_in(gateway.address(), key, &token).unwrap().routes.len(), 2);
        }
        let forged = format!("{}AAAA", &token[..token.len() - 4]);
        assert_eq!(
            Client::log_in(gateway.address(), &next, &forged).err(),
            Some(Reason::BAD_TOKEN)
        );
    }
    assert_fails(
        run(gateway.folder(), &format!("{mint} --signing-key stranger.private")),
        &["stranger.private"],
    );
    assert_fails(
        run(gateway.folder(), "gateway --config gateway.toml --check --token-keys EdDSA.pem"),
        &["algorithm"],
    );
}
