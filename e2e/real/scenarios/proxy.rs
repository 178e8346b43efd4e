//! A proxy on loopback that speaks HTTP's CONNECT and SOCKS5, and leads only to one API server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Proxy {
    pub address: SocketAddr,
    /// What each client has said before its tunnel began.
    pub greetings: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            address: listener.local_addr().unwrap(),
            greetings: Arc::default(),
        };
        let greetings = proxy.greetings.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let greetings = greetings.clone();
                thread::spawn(move || serve(client, server, &greetings));
            }
        });
        proxy
    }
}

fn serve(
    mut client: TcpStream,
    server: SocketAddr,
    greetings: &Mutex<Vec<String>>,
) -> io::Result<()> {
    let greeting = match take(&mut client, 1)?[..] {
        [5] => accept_socks(&mut client)?,
        _ => accept_connect(&mut client)?,
    };
    greetings.lock().unwrap().push(greeting);
    let mut server = TcpStream::connect(server)?;
    let (mut from_server, mut to_client) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut from_server, &mut to_client));
    io::copy(&mut client, &mut server)?;
    server.shutdown(Shutdown::Both)
}

fn accept_connect(client: &mut TcpStream) -> io::Result<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(take(client, 1)?);
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    Ok(String::from_utf8_lossy(&head).into())
}

/// Demands a user and a password, and returns them. The destination must be an IPv4 address.
fn accept_socks(client: &mut TcpStream) -> io::Result<String> {
    take_counted(client)?;
    client.write_all(&[5, 2])?;
    take(client, 1)?;
    let login = [take_counted(client)?, take_counted(client)?].join(&b':');
    client.write_all(&[1, 0])?;
    take(client, 10)?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(String::from_utf8_lossy(&login).into())
}

fn take(client: &mut TcpStream, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    client.read_exact(&mut bytes).map(|()| bytes)
}

/// Bytes that follow their number.
fn take_counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let count = take(client, 1)?[0];
    take(client, count.into())
}
