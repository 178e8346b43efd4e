fn main() -> anyhow::Result<()> {
    for crd in tnr::api::crds() {
        print!("{}", crd.to_yaml()?);
    }
    Ok(())
}
