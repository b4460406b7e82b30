use fastrand::Rng;
use proptest::prelude::*;

use super::segment::Pieces;
use super::*;
use crate::measure::{Judgement, Method, Operation, Outcome, Tally};

#[derive(Default)]
struct Site {
    endpoints: Endpoints,
    step: u64,
}

impl Site {
    fn get(&mut self, path: &str, is_found: bool) {
        self.call(path, None, is_found);
    }

    fn call(&mut self, path: &str, operation: Option<&str>, is_found: bool) {
        let tally = &Tally::of_time(Outcome::Ok, 1000);
        let judgement = &Judgement { honest: Some(1000), ..Judgement::default() };
        let operation = operation.map(Operation::from_label);
        let request =
            Sighting { method: Method::Get, path, operation: operation.as_ref(), is_grpc: false, route: 0 };
        let ended = Ended { at: 0, tally, judgement, stream: None };
        self.endpoints.record(self.step, request, is_found, Figures::Ended(&ended));
    }

    /// Each template with its count, by name.
    fn counts(&self) -> Vec<(String, u64)> {
        let all = self.endpoints.clone().finish(self.step).0;
        let mut counts: Vec<_> = all.into_iter().map(|each| (each.template, each.summary.count())).collect();
        counts.sort();
        counts
    }

    fn templates(&self) -> Vec<String> {
        self.counts().into_iter().map(|(template, _)| template).collect()
    }
}

fn word(random: &mut Rng) -> String {
    (0..7).map(|_| random.char('g'..='z')).collect()
}

/// One that can be spoken, and so is no token.
fn name(random: &mut Rng) -> String {
    let mut pick = |signs: &str| char::from(random.choice(signs.bytes()).unwrap());
    (0..3).flat_map(|_| [pick("lmnrst"), pick("aeio")]).collect()
}

fn site_of(paths: impl IntoIterator<Item = String>, times: usize) -> Site {
    let mut paths: Vec<String> = paths.into_iter().flat_map(|path| vec![path; times]).collect();
    Rng::with_seed(6).shuffle(&mut paths);
    let mut site = Site::default();
    paths.iter().for_each(|path| site.get(path, true));
    site
}

#[test]
fn invented_operations_are_not_shown_and_push_out_no_endpoint() {
    let mut random = Rng::with_seed(27);
    let mut site = site_of(["/users".to_owned()], 6);
    (0..6).for_each(|_| site.call("/graphql", Some("OrderHistoryPage"), true));
    (0..20).for_each(|_| site.call("/graphql", Some("sk_x7Qz9Kd2mVb4Wq8Jf3Zt"), true));
    (0..20).for_each(|_| site.call("/graphql", Some("Misspelt"), false));
    (0..20_000).for_each(|_| site.call("/graphql", Some(&word(&mut random)), true));
    let (all, templates) = site.endpoints.finish(0);
    let shown: Vec<_> = all
        .iter()
        .map(|each| (each.operation.as_ref().map(Operation::label), each.summary.count()))
        .collect();
    assert_eq!(shown, [(Some("{rare}"), 20_040), (None, 6), (Some("OrderHistoryPage"), 6)]);
    for (name, public) in [("OrderHistoryPage", "OrderHistoryPage"), ("Misspelt", "{rare}")] {
        assert_eq!(templates.public_operation("/graphql", &Operation::from_label(name)).label(), public);
    }
}

#[test]
fn values_are_told_from_names_by_their_look() {
    let template = |path: &str| Pieces::of(path, false).collect::<String>();
    for value in [
        "7",
        "-1",
        "3.14",
        "550e8400-e29b-41d4-a716-446655440000",
        "9f8e7d6",
        "ABCDEF0123456789",
        "10.0.0.7",
        "fe80::1",
        "ann@example.com",
        "ann%40example.com",
        "01ARZ3NDEKTSV4RRFFQ69G5FAV",
        "cus_NffrFeUfNV2Hib",
        "ORD-20931",
        "how-to-tune-a-slow-database",
        "aB3xK9q",
        "kqzvhwmrtplxnbgdyscfjeuaoi",
        "qwhzkfpx",
        "@ann",
        "~ann",
        "two%20words",
        "52.5,13.4",
        "{{name}}",
        "+4915112345678",
    ] {
        assert_eq!(template(&format!("/a/{value}/b")), "/a/{id}/b", "{value}");
    }
    for name in [
        "/users/me",
        "/oauth2/token",
        "/api/v2/hello.world",
        "/apis/v1beta1/s3",
        "/2fa/sha256",
        "/favicon.ico",
        "/.well-known/openid-configuration",
        "/api/listOrganizationMembersV2",
        "/terms-and-conditions/",
        "/-/feed",
        "/%E5%95%86%E5%93%81",
        "/$metadata",
        "/api/GetUserByID",
        "/api/ExportToCSV",
        "/api/get-all-orders-by-user",
        "/face2face",
        "/xmlrpc.php",
        "/einstellungen/wyszukiwanie/healthcheck",
        "/users/@me",
        "/",
    ] {
        assert_eq!(template(name), name);
    }
    for (path, expected) in [
        ("/day/2026-12-25", "/day/{date}"),
        ("/users/7.json", "/users/{id}.json"),
        ("/v1/books/9:move", "/v1/books/{id}:move"),
        ("/static/app.3f9a1c.js", "/static/{file}"),
        ("/cart;jsessionid=1A530637289A", "/cart"),
    ] {
        assert_eq!(template(path), expected);
    }
    let method = "/shop.v20240101.S3Orders/GetAPIKeyV2";
    assert_eq!(Pieces::of(method, true).collect::<String>(), method);
}

#[test]
fn a_place_with_many_words_is_folded_with_its_counts_and_a_busy_word_stays() {
    let mut random = Rng::with_seed(1);
    let names: Vec<String> = (0..60).map(|_| word(&mut random)).collect();
    let mut site = Site::default();
    for _ in 0..1000 {
        site.get(&format!("/users/{}/orders", random.choice(&names).unwrap()), true);
        site.get("/users/admin/orders", true);
        site.get(&format!("/read/{}-{}", name(&mut random), name(&mut random)), true);
    }
    let expected =
        ["/read/{id}", "/users/admin/orders", "/users/{id}/orders"].map(|each| (each.to_owned(), 1000));
    assert_eq!(site.counts(), expected);

    for _ in 0..500 {
        site.get("/read/latest", true);
        site.get(&format!("/read/{}", word(&mut random)), true);
    }
    assert!(site.templates().contains(&"/read/latest".to_owned()));
}

#[test]
fn a_hundred_methods_side_by_side_stay_apart() {
    let mut random = Rng::with_seed(2);
    let methods: Vec<String> = (0..100).map(|_| format!("/api/{}", word(&mut random))).collect();
    let mut site = Site::default();
    (0..9000).for_each(|_| site.get(random.choice(&methods).unwrap(), true));
    assert!(site.counts().len() == 100 && site.templates().iter().all(|each| methods.contains(each)));
}

#[test]
fn names_at_the_root_and_tenants_merge_and_do_not_spill_into_other() {
    let mut random = Rng::with_seed(4);
    let tenants: Vec<String> = (0..100).map(|_| word(&mut random)).collect();
    let mut site = Site::default();
    for number in 0..8000 {
        site.get(
            &format!("/api/{}/{}", random.choice(&tenants).unwrap(), ["aa", "bb", "cc", "dd"][number % 4]),
            true,
        );
        site.get(&format!("/{}/repos", word(&mut random)), true);
    }
    assert_eq!(
        site.templates(),
        ["/api/{id}/aa", "/api/{id}/bb", "/api/{id}/cc", "/api/{id}/dd", "/{id}/repos"]
    );
}

#[test]
fn real_endpoints_come_back_after_a_crawler_has_folded_their_place() {
    let mut random = Rng::with_seed(5);
    let real: Vec<String> = (0..12).map(|_| format!("/api/{}", word(&mut random))).collect();
    let mut site = Site::default();
    (0..200).for_each(|_| site.get(&format!("/api/{}", word(&mut random)), true));
    real.iter().cycle().take(1200).for_each(|path| site.get(path, true));
    assert_eq!(site.templates().len(), 13);
}

#[test]
fn a_rare_word_is_never_shown() {
    let mut site = Site::default();
    for secret in ["apple", "pear", "plum"].repeat(3) {
        site.get(&format!("/reset/{secret}/confirm"), true);
        site.get(&format!("/keys/7:{secret}"), true);
    }
    assert_eq!(site.templates(), ["/keys/{id}", "/reset/{rare}/confirm"]);
    let templates = site.endpoints.finish(0).1;
    assert_eq!(templates.public("/reset/apple/confirm", false), "/reset/{rare}/confirm");
    assert_eq!(templates.public("/unknown/7.secret/x", false), "/{rare}/{id}/{rare}");
}

#[test]
fn tokens_of_any_alphabet_and_length_are_not_shown() {
    let small = "abcdefghijklmnopqrstuvwxyz";
    let capitals = small.to_uppercase();
    let mut random = Rng::with_seed(7);
    for alphabet in
        [small.to_owned(), format!("{small}234567"), format!("{small}{capitals}0123456789-_"), capitals]
    {
        for (length, count) in [(6, 30), (8, 1), (8, 30), (11, 5), (15, 30), (32, 1)] {
            let mut token = || {
                (0..length).map(|_| char::from(random.choice(alphabet.bytes()).unwrap())).collect::<String>()
            };
            let site = site_of((0..count).map(|_| format!("/get/{}/download", token())), 20);
            assert!(site.templates().iter().all(|each| each.starts_with("/get/{")), "{:?}", site.templates());
        }
    }
}

#[test]
fn a_name_behind_a_collection_needs_many_requests_and_must_stand_out() {
    let patient = |name: &str| format!("/patients/{name}/hiv-results");
    assert_eq!(site_of([patient("jane-doe")], 40).templates(), ["/patients/{rare}/hiv-results"]);
    let names = "ann bob carla dmitri emeka farah gus hana ivo jin".split(' ');
    assert_eq!(site_of(names.map(patient), 200).templates(), ["/patients/{rare}/hiv-results"]);
    for (path, times) in [("/patients/records", 6), ("/payments/reconcile", 50), ("/fibonacci", 6)] {
        assert_eq!(site_of([path.to_owned()], times).templates(), [path]);
    }
}

#[test]
fn locales_and_tenants_merge_before_pages_do() {
    let pages: Vec<String> =
        (0..30).map(|number| format!("page{}", char::from(b'a' + number % 26))).collect();
    let tenants: Vec<String> = (0..20).map(|seed| word(&mut Rng::with_seed(seed))).collect();
    let locales = "en de pt-BR zh_Hans".split(' ').map(str::to_owned).collect();
    for (fronts, name, times) in [(locales, "{locale}", 20), (tenants, "{id}", 4)] {
        let paths = fronts.iter().flat_map(|front| pages.iter().map(move |page| format!("/{front}/{page}")));
        let expected: Vec<String> = pages[..26].iter().map(|page| format!("/{name}/{page}")).collect();
        assert_eq!(site_of(paths, times).templates(), expected);
    }
    assert_eq!(
        site_of(["/hr/staff", "/it/staff"].map(str::to_owned), 9).templates(),
        ["/hr/staff", "/it/staff"]
    );
}

#[test]
fn hundreds_of_methods_stay_apart_after_a_few_requests_each() {
    let nouns = "herd barn tractor harvest silo fence orchard meadow pasture stable trough plough";
    for pattern in ["/api/N.V", "/svc/V_N", "/v2/N.Ving"] {
        let verbs = || {
            "get list create update delete search export import count merge open close move copy add"
                .split(' ')
        };
        let methods = nouns
            .split(' ')
            .flat_map(|noun| verbs().map(move |verb| pattern.replace('N', noun).replace('V', verb)));
        assert_eq!(site_of(methods, 6).templates().len(), 180, "{pattern}");
    }
}

#[test]
fn a_scanner_teaches_nothing_and_a_crawler_pushes_out_no_busy_endpoint() {
    let mut random = Rng::with_seed(3);
    let mut site = Site::default();
    for round in 0..20_000 {
        if round % 50 == 0 {
            site.get("/checkout", true);
        }
        site.get("/wp-login.php", false);
        site.get(&format!("/{}/{}", word(&mut random), word(&mut random)), true);
    }
    assert_eq!(site.templates(), ["/checkout", "/{rare}/{rare}", OTHER]);
    assert_eq!(site.counts()[0].1, 400);
}

#[test]
fn an_endpoint_leaves_the_window_and_is_still_known() {
    let mut site = Site::default();
    (0..9).for_each(|_| site.get("/a", true));
    site.step = 10;
    assert_eq!(site.counts(), [("/a".to_owned(), 9)]);
    site.step = 11;
    site.get("/a", false);
    assert_eq!(site.counts(), [("/a".to_owned(), 1)]);
}

proptest! {
    #![proptest_config(crate::testing::seeded(24))]

    #[test]
    fn counts_add_up_and_endpoints_stay_few(
        requests in prop::collection::vec(("(/(users|[a-z]{1,2}|[0-9a.:;%é{-]{0,4})){0,4}|.{0,9}", any::<bool>()), 0..3000),
    ) {
        let mut site = Site::default();
        requests.iter().for_each(|(path, is_found)| site.get(path, *is_found));
        let counts = site.counts();
        prop_assert!(counts.len() <= 401);
        prop_assert_eq!(counts.iter().map(|(_, count)| count).sum::<u64>(), requests.len() as u64);
    }
}
