//! Carries the requests of `tnr` to a BMC in memory.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::CONTENT_LENGTH;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, ConnectionCommon, ServerConfig, ServerConnection};
use tnr::redfish::{self, RequestBody, ResponseBody};
use tokio::time::sleep;
use tower::BoxError;
use url::Url;

use crate::harness::bmc::{OpenConnection, Server};
use crate::harness::link::{Sender, Sent};
use crate::harness::{lock, world};

/// How long it takes to connect, and then to get an answer. A request arrives as it is sent.
const CONNECT_TIME: Duration = Duration::from_millis(50);
const ANSWER_TIME: Duration = Duration::from_millis(150);
const PEER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

pub struct Connector {
    sender: Arc<Sender>,
    /// The handshakes that have succeeded: the server's configuration, and a description of the
    /// client's. None is repeated, since that would be a third of some tests' CPU time.
    verified: Mutex<Vec<(Arc<ServerConfig>, String)>>,
}

impl redfish::Connector for Connector {
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, Vec<IpAddr>> {
        async { Vec::from_iter(address_of(host)) }.boxed()
    }

    fn connect<'a>(
        &'a self,
        origin: &'a Url,
        tls: &'a ClientConfig,
    ) -> BoxFuture<'a, Result<Box<dyn redfish::Connection>, BoxError>> {
        self.open(origin, tls).boxed()
    }
}

impl Connector {
    pub fn new(sender: Arc<Sender>) -> Self {
        let verified = Mutex::default();
        Self { sender, verified }
    }

    fn verify(
        &self,
        host: &str,
        client: &ClientConfig,
        server: Arc<ServerConfig>,
    ) -> Result<(), BoxError> {
        // This includes the authorities or the pin that the client trusts.
        let description = format!("{host} {client:?}");
        let mut verified = lock(&self.verified);
        let mut known = verified.iter();
        if !known.any(|(to, from)| Arc::ptr_eq(to, &server) && *from == description) {
            shake_hands(host, client, server.clone())?;
            verified.push((server, description));
        }
        Ok(())
    }

    async fn open(
        &self,
        origin: &Url,
        tls: &ClientConfig,
    ) -> Result<Box<dyn redfish::Connection>, BoxError> {
        sleep(CONNECT_TIME).await;
        self.sender.info()?;
        let host = origin.host_str().unwrap_or_default();
        let ip = address_of(host).ok_or("failed to lookup address information")?;
        let address = SocketAddr::new(ip, origin.port_or_known_default().unwrap_or_default());
        let bmc = lock(&world::network().bmcs).get(&address).cloned();
        let bmc = bmc.ok_or(io::Error::from(io::ErrorKind::ConnectionRefused))?;
        let open = bmc.accept();
        match (origin.scheme(), bmc.tls()) {
            ("http", None) => {}
            ("https", Some(server)) => {
                bmc.delay_handshake().await;
                self.verify(host, tls, server)?;
            }
            _ => return Err(io::Error::from(io::ErrorKind::ConnectionReset).into()),
        }
        let closing = bmc.clone();
        let mut connection = Connection {
            sender: self.sender.clone(),
            closed: async move { closing.hang_up().await }.boxed(),
            is_closed: false,
            bmc,
            address,
            _open: open,
        };
        // This first look starts listening for the BMC to hang up.
        redfish::Connection::is_idle(&mut connection);
        Ok(Box::new(connection))
    }
}

/// Only `localhost` is known by name.
fn address_of(host: &str) -> Option<IpAddr> {
    match host {
        "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        _ => host.trim_matches(['[', ']']).parse().ok(),
    }
}

/// Runs a real handshake, so that `tnr` judges the certificate. The request then goes in the clear.
fn shake_hands(
    host: &str,
    client: &ClientConfig,
    server: Arc<ServerConfig>,
) -> Result<(), BoxError> {
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
    let mut client = ClientConnection::new(Arc::new(client.clone()), name)?;
    let mut server = ServerConnection::new(server)?;
    while client.is_handshaking() {
        transfer(&mut client, &mut server)?;
        transfer(&mut server, &mut client)?;
    }
    Ok(())
}

fn transfer<A, B>(
    from: &mut ConnectionCommon<A>,
    to: &mut ConnectionCommon<B>,
) -> Result<(), BoxError> {
    let mut bytes = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut bytes)?;
    }
    let mut unread = &bytes[..];
    while !unread.is_empty() {
        to.read_tls(&mut unread)?;
        to.process_new_packets()?;
    }
    Ok(())
}

struct Connection {
    sender: Arc<Sender>,
    bmc: Server,
    address: SocketAddr,
    closed: BoxFuture<'static, ()>,
    is_closed: bool,
    _open: OpenConnection,
}

impl redfish::Connection for Connection {
    fn is_idle(&mut self) -> bool {
        self.is_closed = self.is_closed || (&mut self.closed).now_or_never().is_some();
        !self.is_closed
    }

    fn exchange(
        self: Box<Self>,
        request: Request<RequestBody>,
    ) -> BoxFuture<'static, Result<Response<ResponseBody>, BoxError>> {
        self.send(request).boxed()
    }
}

impl Connection {
    async fn send(
        mut self,
        request: Request<RequestBody>,
    ) -> Result<Response<ResponseBody>, BoxError> {
        let reset = || io::Error::from(io::ErrorKind::ConnectionReset);
        if !redfish::Connection::is_idle(&mut self) {
            return Err(reset().into());
        }
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        // What an HTTP client does to a request.
        head.uri = head.uri.path_and_query().ok_or("no path")?.clone().into();
        if !body.is_empty() {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let sent = Sent {
            by: self.sender.info()?,
            bmc: Some(self.address),
            method: head.method.clone(),
            path: head.uri.path().into(),
            body: serde_json::from_slice(&body).unwrap_or_default(),
            based_on: None,
        };
        let bmc = self.bmc.clone();
        let request = Request::from_parts(head, Full::new(body));
        let deliver = async move { bmc.handle(request, PEER).await };
        let response = tokio::select! {
            biased;
            response = self.sender.link.carry(sent, deliver) => response,
            () = &mut self.closed => Err(reset()),
        };
        sleep(ANSWER_TIME).await;
        Ok(response?.map(BodyExt::boxed_unsync))
    }
}
