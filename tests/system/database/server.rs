//! A PostgreSQL of a test's own, on loopback. The role `game` has the password `sesame`, and owns the
//! database `game`.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::operator::printed;
use crate::support::{Process, eventually};

pub struct Postgres {
    pub port: u16,
    folder: TempDir,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Postgres {
    /// `settings` are lines of postgresql.conf.
    pub fn start(settings: &str) -> Self {
        let server = Self::start_empty(settings);
        server.sql_in("postgres", "CREATE ROLE game LOGIN PASSWORD 'sesame'");
        server.sql_in("postgres", "CREATE DATABASE game OWNER game");
        server
    }

    /// It has only the superuser `admin`.
    pub fn start_empty(settings: &str) -> Self {
        let server = Self::without_data();
        server.run("initdb -D data -U admin -E UTF8 --locale=C --no-sync");
        server.allow("host all all 127.0.0.1/32 scram-sha-256");
        server.launch(settings);
        server
    }

    pub fn standby(&self) -> Self {
        let standby = Self::without_data();
        let primary = format!("-h {} -p {} -U admin", self.folder(), self.port);
        standby.run(&format!("pg_basebackup -D data -R -c fast --no-sync {primary}"));
        standby.launch("");
        standby
    }

    fn without_data() -> Self {
        let server = Self { port: free_port(), folder: TempDir::new().unwrap() };
        if rustix::process::geteuid().is_root() {
            printed(Command::new("chown").args(["postgres", server.folder()]).output().unwrap());
        }
        server
    }

    fn launch(&self, settings: &str) {
        let (port, folder) = (self.port, self.folder());
        self.configure(&format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = '{folder}'\nfsync = off\n{settings}"
        ));
        self.run("pg_ctl -D data -l log start");
    }

    fn configure(&self, settings: &str) {
        let path = self.file("data/postgresql.conf");
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + settings + "\n").unwrap();
    }

    /// Sets the one line of pg_hba.conf that is for TCP. It holds from the next start.
    pub fn allow(&self, line: &str) {
        let lines = format!("local all all trust\nlocal replication all trust\n{line}\n");
        std::fs::write(self.file("data/pg_hba.conf"), lines).unwrap();
    }

    pub fn folder(&self) -> &str {
        self.folder.path().to_str().unwrap()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A command that runs in the server's folder. PostgreSQL refuses to run as root.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("env");
        if rustix::process::geteuid().is_root() {
            command.args(["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]);
        }
        command.args(line.split(' ')).current_dir(self.folder());
        command
    }

    /// `line` is split at spaces.
    #[track_caller]
    pub fn run(&self, line: &str) {
        printed(self.command(line).output().unwrap());
    }

    pub fn restart(&self, mode: &str) {
        self.run(&format!("pg_ctl -D data -l log -m {mode} restart"));
    }

    /// Runs a statement as the superuser.
    #[track_caller]
    pub fn sql_in(&self, database: &str, statement: &str) -> String {
        let url = format!("postgres://admin@/{database}?host={}&port={}", self.folder(), self.port);
        printed(psql(&url, statement)).trim().to_owned()
    }

    pub fn url(&self, query: &str) -> String {
        format!("postgres://game:sesame@localhost:{}/game?{query}", self.port)
    }

    pub fn plain_url(&self) -> String {
        self.url("sslmode=disable")
    }

    /// Makes `NAME.crt` and `NAME.key`, signed by `ca.crt`, with these lines of extensions.
    pub fn issue(&self, name: &str, subject: &str, extensions: &str) {
        if !self.file("ca.crt").exists() {
            self.self_sign("ca", "authority");
        }
        std::fs::write(self.file("extensions"), extensions).unwrap();
        let extensions = if extensions.is_empty() { "" } else { " -extfile extensions" };
        self.run(&format!(
            "openssl req -new {NEW_KEY} -subj /CN={subject} -keyout {name}.key -out csr"
        ));
        self.run(&format!(
            "openssl x509 -req -in csr -days 2 -CA ca.crt -CAkey ca.key -CAcreateserial -out {name}.crt{extensions}"
        ));
    }

    pub fn self_sign(&self, name: &str, subject: &str) {
        self.run(&format!(
            "openssl req -x509 {NEW_KEY} -days 2 -subj /CN={subject} -keyout {name}.key -out {name}.crt"
        ));
    }

    /// Restarts the server with `NAME.crt`.
    pub fn serve_tls(&self, name: &str) {
        let folder = self.folder();
        self.configure(&format!(
            "ssl = on\nssl_cert_file = '{folder}/{name}.crt'\nssl_key_file = '{folder}/{name}.key'"
        ));
        self.restart("fast");
    }

    /// Has the server ask for certificates that `ca.crt` has signed, from its next start.
    pub fn demand_client_certificates(&self) {
        self.configure(&format!("ssl_ca_file = '{}/ca.crt'", self.folder()));
        self.allow("hostssl all all 127.0.0.1/32 cert");
    }

    /// PgBouncer in transaction mode, with two server connections for all of its clients, and its URL.
    pub fn pooler(&self) -> (Process, String) {
        let port = free_port();
        std::fs::write(self.file("users"), "\"game\" \"sesame\"\n").unwrap();
        let settings = format!(
            "[databases]\ngame = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n",
            self.port
        );
        std::fs::write(self.file("pool.ini"), settings).unwrap();
        let pooler = Process::spawn(&mut self.command("pgbouncer pool.ini"));
        let url = format!("postgres://game:sesame@127.0.0.1:{port}/game?sslmode=disable");
        eventually("the pooler answers", || psql(&url, "SELECT").status.success());
        (pooler, url)
    }
}

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl -D data -m immediate stop").output();
    }
}

pub fn psql(url: &str, statement: &str) -> std::process::Output {
    Command::new("psql").args(["-XAtqw", url, "-c", statement]).output().unwrap()
}
