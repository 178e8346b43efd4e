//! A way to a site's API server that counts its connections.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::harness::{block_on, runtime};

/// A TCP proxy that counts connections. It stops accepting them when dropped.
pub struct Relay {
    pub url: String,
    counts: Arc<Counts>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Counts {
    accepted: AtomicUsize,
    open: AtomicUsize,
}

impl Relay {
    /// Starts a relay to that server on a free loopback port.
    pub fn to(server: SocketAddr) -> Self {
        let listener = block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let counts = Arc::<Counts>::default();
        Self {
            url: format!("https://{}", listener.local_addr().unwrap()),
            task: runtime().spawn(serve(listener, server, counts.clone())),
            counts,
        }
    }

    /// How many connections it has accepted so far.
    pub fn accepted(&self) -> usize {
        self.counts.accepted.load(Ordering::SeqCst)
    }

    /// How many connections are open now.
    pub fn open(&self) -> usize {
        self.counts.open.load(Ordering::SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(listener: TcpListener, server: SocketAddr, counts: Arc<Counts>) {
    while let Ok((mut client, _)) = listener.accept().await {
        counts.accepted.fetch_add(1, Ordering::SeqCst);
        counts.open.fetch_add(1, Ordering::SeqCst);
        let counts = counts.clone();
        tokio::spawn(async move {
            if let Ok(mut server) = TcpStream::connect(server).await {
                // Either side may hang up in any way.
                let _ = copy_bidirectional(&mut client, &mut server).await;
            }
            counts.open.fetch_sub(1, Ordering::SeqCst);
        });
    }
}
