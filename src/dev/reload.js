// `fangate dev` adds this script to each page. It reloads the page when a file in web/ has changed.
const loaded = new URL(import.meta.url).searchParams.get("version");

async function check() {
  try {
    const response = await fetch("/fangate/version");
    if (response.ok && (await response.json()) !== loaded) {
      location.reload();
      return;
    }
  } catch {
    // `fangate dev` has stopped. The next one has another version, which reloads the page.
  }
  setTimeout(check, 500);
}

setTimeout(check, 500);
