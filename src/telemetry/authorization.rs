//! Admits a scraper only if the API server says that it may `get` the URL `/metrics`.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use k8s_openapi::api::authentication::v1::{TokenReview, UserInfo};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::problem::ProblemLog;
use crate::clock;
use crate::kubernetes::{Error, KubeClient};
use crate::plan::scrapers::{Access, Scrapers};

/// The deadline for both reviews together. It leaves most of Prometheus's 10 s timeout for the response.
const REVIEW_DEADLINE: Duration = Duration::from_secs(3);

/// Asks the API server about each scraper's token.
pub(super) struct Authorizer {
    client: KubeClient,
    scrapers: Mutex<Scrapers>,
    problems: ProblemLog,
}

/// The middleware that refuses a request unless its bearer token is allowed.
pub(super) async fn require_access(
    State(authorizer): State<Arc<Authorizer>>,
    request: Request,
    next: Next,
) -> Response {
    let access = match bearer_token(request.headers()) {
        Some(token) => authorizer.access_of(token).await,
        None => Access::Unauthenticated,
    };
    match access {
        Access::Allowed => next.run(request).await,
        Access::Unauthenticated => {
            let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
            let why = "send a bearer token that the API server accepts\n";
            (StatusCode::UNAUTHORIZED, challenge, why).into_response()
        }
        Access::Forbidden => {
            let why = "this account may not get /metrics; \
                bind it to the ClusterRole two-node-remediation-metrics-reader\n";
            (StatusCode::FORBIDDEN, why).into_response()
        }
        Access::Unknown => {
            let why = "the token cannot be reviewed just now\n";
            (StatusCode::SERVICE_UNAVAILABLE, why).into_response()
        }
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let value = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Authorizer {
    pub fn new(client: KubeClient) -> Self {
        Self {
            client,
            scrapers: Mutex::default(),
            problems: ProblemLog::new("cannot review a scraper's token"),
        }
    }

    async fn access_of(&self, token: &str) -> Access {
        let digest = digest(&SHA256, token.as_bytes()).as_ref().to_vec();
        if !self.scrapers.lock().begin_review(&digest, clock::uptime()) {
            return Access::Unknown;
        }
        let review = timeout(REVIEW_DEADLINE, self.review(token)).await;
        let review = self.problems.note(review.unwrap_or(Err(Error::Timeout)));
        let review = review.unwrap_or(Access::Unknown);
        let mut scrapers = self.scrapers.lock();
        scrapers.end_review(digest, review, clock::uptime())
    }

    async fn review(&self, token: &str) -> Result<Access, Error> {
        let mut review = TokenReview::default();
        review.spec.token = Some(token.into());
        let status = self.client.all().create(&review).await?.status;
        let accepted = status.filter(|it| it.authenticated == Some(true));
        Ok(match accepted.and_then(|it| it.user) {
            None => Access::Unauthenticated,
            Some(user) => self.access_of_user(user).await?,
        })
    }

    async fn access_of_user(&self, user: UserInfo) -> Result<Access, Error> {
        let review = SubjectAccessReview {
            spec: SubjectAccessReviewSpec {
                user: user.username,
                uid: user.uid,
                groups: user.groups,
                extra: user.extra,
                non_resource_attributes: Some(NonResourceAttributes {
                    verb: Some("get".into()),
                    path: Some("/metrics".into()),
                }),
                resource_attributes: None,
            },
            ..SubjectAccessReview::default()
        };
        let status = self.client.all().create(&review).await?.status;
        Ok(match status {
            Some(status) if status.allowed => Access::Allowed,
            _ => Access::Forbidden,
        })
    }
}
