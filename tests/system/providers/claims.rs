//! Which of a provider's tokens log in, and what they give.

use fangate_wire::Reason;
use serde_json::{Value, json};

use super::{Key, Provider, log_in};
use crate::support::operator::{assert_fails, printed};
use crate::support::{Gateway, eventually, fangate};

#[test]
fn each_providers_token_is_taken_as_it_comes_and_only_the_named_claim_gives_routes() {
    let rsa = Key::rsa();
    let curve = Key::curve();
    let for_encryption = json!({ "kid": "enc", "kty": "RSA", "alg": "RSA-OAEP", "use": "enc", "n": "AQAB", "e": "AQAB" });
    let provider = Provider::serving(json!([for_encryption, rsa.jwk("one"), curve.jwk("one")]));
    let guild = json!({ "chat": "guild" });
    let auth0 = json!({ "sub": "google-oauth2|103", "aud": ["https://game.example", "https://a.auth0.com/userinfo"], "scope": "openid", "https://game.example/routes": guild });
    let firebase = json!({ "sub": "kY3x", "aud": "game-1", "auth_time": 1, "firebase": { "sign_in_provider": "anonymous" }, "fangate": guild });
    let cognito = json!({ "sub": "aaaa-bbbb", "aud": "4ab", "token_use": "id", "custom:routes": guild.to_string() });
    let keycloak = json!({ "sub": "f:1:ada", "aud": ["game", "account"], "azp": "launcher", "typ": "Bearer", "game": { "routes": guild } });
    let supabase = json!({ "sub": 1234567890123456789_u64, "aud": "authenticated", "app_metadata": { "routes": guild }, "user_metadata": { "routes": { "chat": "admin" } } });
    for (key, mut claims, flags) in [
        (&rsa, auth0, "--audience=https://game.example --routes-claim=https://game.example/routes"),
        (&rsa, firebase, "--audience=game-1 --routes-claim=fangate"),
        (&rsa, cognito, "--audience=4ab --routes-claim=custom:routes"),
        (&rsa, keycloak, "--audience=game --routes-claim=/game/routes"),
        (&curve, supabase, "--audience=authenticated --routes-claim=/app_metadata/routes"),
    ] {
        let gateway =
            provider.gateway(&format!("--issuer=https://ours --default-channels=news {flags}"));
        claims["routes"] = json!({ "world": "admin" });
        claims["iss"] = "https://theirs".into();
        assert_eq!(
            log_in(&gateway, &key.sign("one", claims.clone())).err(),
            Some(Reason::BAD_TOKEN)
        );
        claims["iss"] = "https://ours".into();
        let _client = log_in(&gateway, &key.sign("one", claims.clone())).unwrap();
        let listed = &gateway.ctl_json("clients")[0];
        let addresses: Vec<_> =
            listed["routes"].as_array().unwrap().iter().map(|route| &route["address"]).collect();
        assert_eq!(addresses, ["guild", "oman"]);
        assert_eq!(listed["user"], claims["sub"].to_string().trim_matches('"'));
        assert_eq!(gateway.ctl_json("publish news 1 hello")["deliveries"], 1);
    }
}

/// A gateway with these lines in its file, which trusts one key of the issuer `ours`.
struct Site {
    gateway: Gateway,
    key: Key,
}

impl Site {
    fn new(lines: &str) -> Self {
        let trust = "token_jwks = 'jwks.json'\nissuer = 'ours'\n";
        Self::with_file(&format!("{trust}{lines}"))
    }

    /// `lines` may name `jwks.json`.
    fn with_file(lines: &str) -> Self {
        let key = Key::curve();
        let gateway =
            Gateway::start_with(fangate(), "auto", "--default-routes=world=oman", |folder| {
                let keys = json!({ "keys": [key.jwk("one")] });
                std::fs::write(folder.join("jwks.json"), keys.to_string()).unwrap();
                let keys =
                    "secret_keys = 'gateway.key'\nlink_keys = 'link.key'\ntoken_keys = 'token.key'";
                std::fs::write(folder.join("gateway.toml"), format!("{keys}\n{lines}")).unwrap();
            });
        Self { gateway, key }
    }

    fn token(&self, further_claims: Value) -> String {
        let mut claims = json!({ "sub": "ada", "iss": "ours" });
        claims.as_object_mut().unwrap().extend(further_claims.as_object().unwrap().clone());
        self.key.sign("one", claims)
    }

    #[track_caller]
    fn admits(&self, claims: Value) -> bool {
        let refusal = log_in(&self.gateway, &self.token(claims)).err();
        assert!(refusal.is_none_or(|reason| reason == Reason::BAD_TOKEN), "{refusal:?}");
        refusal.is_none()
    }
}

fn firebase(details: Value) -> Value {
    json!({ "aud": "game-1", "firebase": details })
}

#[test]
fn a_firebase_tenants_token_is_refused() {
    let site = Site::new("audience = 'game-1'");
    assert!(site.admits(firebase(json!({ "sign_in_provider": "password" }))));
    assert!(!site.admits(firebase(json!({ "sign_in_provider": "password", "tenant": "other" }))));
}

#[test]
fn the_tenant_that_the_settings_name_is_the_only_one_admitted() {
    let site = Site::new("audience = 'game-1'\nrequired_claims = { '/firebase/tenant' = 'eu' }");
    assert!(site.admits(firebase(json!({ "tenant": "eu" }))));
    assert!(!site.admits(firebase(json!({ "tenant": "other" }))));
    assert!(!site.admits(firebase(json!({}))));
}

#[test]
fn a_supabase_token_of_a_third_partys_app_is_refused() {
    let site = Site::new("audience = 'authenticated'");
    assert!(site.admits(json!({ "aud": "authenticated" })));
    assert!(!site.admits(json!({ "aud": "authenticated", "client_id": "9a8b" })));
}

#[test]
fn a_supabase_app_that_the_settings_name_is_admitted() {
    let site =
        Site::new("audience = 'authenticated'\nrequired_claims = { client_id = ['', 'launcher'] }");
    assert!(site.admits(json!({ "aud": "authenticated" })));
    assert!(site.admits(json!({ "aud": "authenticated", "client_id": "launcher" })));
    assert!(!site.admits(json!({ "aud": "authenticated", "client_id": "9a8b" })));
}

#[test]
fn an_access_token_for_this_api_may_name_the_client_that_asked_for_it() {
    let site = Site::new("audience = 'https://game.example'");
    assert!(site.admits(json!({ "aud": "https://game.example", "client_id": "launcher" })));
}

#[test]
fn a_keycloak_token_for_another_api_is_refused() {
    let site = Site::new("audience = 'game'\naudience_claim = 'azp'");
    for audience in [json!(null), json!("account"), json!(["forum-api", "game"])] {
        assert!(site.admits(json!({ "azp": "game", "aud": audience })), "{audience}");
    }
    for audience in [json!("forum-api"), json!(["forum-api", "account"])] {
        assert!(!site.admits(json!({ "azp": "game", "aud": audience })), "{audience}");
    }
}

#[test]
fn anonymous_users_can_be_refused() {
    let required = "{ '/firebase/sign_in_provider' = { not = 'anonymous' } }";
    let site = Site::new(&format!("audience = 'game-1'\nrequired_claims = {required}"));
    assert!(site.admits(firebase(json!({ "sign_in_provider": "google.com" }))));
    assert!(!site.admits(firebase(json!({ "sign_in_provider": "anonymous" }))));
}

#[test]
fn a_cognito_access_token_logs_in_with_the_default_routes() {
    let site = Site::new("audience = '4ab'\naudience_claim = 'client_id'");
    let claims = json!({ "client_id": "4ab", "token_use": "access", "scope": "openid" });
    assert_eq!(
        log_in(&site.gateway, &site.token(claims)).unwrap().routes,
        [("world".into(), false)]
    );
    assert!(!site.admits(json!({ "client_id": "other", "token_use": "access" })));
}

#[test]
fn the_studios_own_tokens_need_no_issuer_that_is_set_for_a_provider() {
    let site = Site::new("");
    assert!(log_in(&site.gateway, &site.gateway.token("ann", &[])).is_ok());
    assert!(!site.admits(json!({ "aud": "fangate", "iss": null })));
}

#[test]
fn an_issuer_that_is_set_for_the_studios_own_keys_is_required_of_them() {
    let site = Site::with_file("issuer = 'studio'");
    let refusal = log_in(&site.gateway, &site.gateway.token("ann", &[])).err();
    assert_eq!(refusal, Some(Reason::BAD_TOKEN));
}

const TWO_PROVIDERS: &str = "
[[token_jwks]]
file = 'jwks.json'
issuer = 'first'
audience = 'one'
required_claims = { email_verified = true }

[[token_jwks]]
file = 'jwks.json'
issuer = 'second'
audience = 'two'
user_prefix = 'second:'
";

#[test]
fn each_key_set_has_its_own_issuer_audience_and_required_claims() {
    let site = Site::with_file(TWO_PROVIDERS);
    assert!(log_in(&site.gateway, &site.gateway.token("ann", &[])).is_ok());
    assert!(site.admits(json!({ "iss": "first", "aud": "one", "email_verified": true })));
    assert!(site.admits(json!({ "iss": "second", "aud": "two" })));
    assert!(!site.admits(json!({ "iss": "first", "aud": "one" })));
    assert!(!site.admits(json!({ "iss": "second", "aud": "one", "email_verified": true })));
}

#[test]
fn the_same_subject_at_two_providers_is_two_users() {
    let site = Site::with_file(TWO_PROVIDERS);
    let _clients = [
        json!({ "iss": "first", "aud": "one", "email_verified": true }),
        json!({ "iss": "second", "aud": "two" }),
    ]
    .map(|claims| log_in(&site.gateway, &site.token(claims)).unwrap());
    for user in ["ada", "second:ada"] {
        eventually(user, || site.gateway.ctl_json(&format!("clients {user}"))[0]["user"] == user);
    }
}

#[test]
fn two_providers_whose_users_could_collide_are_refused() {
    let site = Site::with_file(TWO_PROVIDERS);
    site.gateway.edit_config(|text| text.replace("user_prefix = 'second:'", ""));
    assert_fails(site.gateway.ctl("reload"), &["first", "second", "`user_prefix`"]);
}

#[test]
fn check_prints_key_sets_as_a_file_that_means_the_same() {
    let site = Site::with_file(TWO_PROVIDERS);
    let check = |file: &str| {
        let mut command = fangate();
        command.current_dir(site.gateway.folder()).args(["gateway", "--check", "--config", file]);
        printed(command.output().unwrap())
    };
    let settings = check("gateway.toml");
    assert!(settings.contains("required_claims = { email_verified = [true] }"), "{settings}");
    std::fs::write(site.gateway.folder().join("printed.toml"), &settings).unwrap();
    assert_eq!(check("printed.toml"), settings);
}

#[test]
fn the_manuals_settings_for_providers_load() {
    let gateway = Gateway::start("auto", "");
    let start = std::fs::read_to_string(&gateway.keys.config).unwrap();
    let blocks = include_str!("../../../docs/backend/tokens.md").split("```toml\n").skip(1);
    let blocks = blocks.map(|block| block.split("```").next().unwrap());
    let samples: String = blocks.filter(|block| block.contains("[[token_jwks]]")).collect();
    assert!(samples.contains("user_prefix"), "{samples}");
    // `--check` fetches nothing. It needs some certificate to trust, on a host without any too.
    let provider = Provider::serving(json!([]));
    gateway.edit_config(|_| start + &samples);
    let mut command = fangate();
    command.args(["gateway", "--check", "--token-jwks-ca"]).arg(provider.certificate.path());
    printed(command.arg("--config").arg(&gateway.keys.config).output().unwrap());
}
