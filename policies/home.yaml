# yaml-language-server: $schema=policy.schema.json
#
# A household: everyone is kept from phishing and malware, and the children from more.
# Copy it together with the three essentials-*.txt files, which must lie in the same folder:
#   install -D -m 644 policies/home.yaml /etc/verdictd/policy.yaml
#   install -m 644 policies/essentials-*.txt /etc/verdictd/
# Put in your own addresses and time zone, then run `verdictd policy check` on it.

timezone: Europe/Berlin

# The model catches sites that no list holds yet. Feeds catch the known ones.
# They are downloaded when the daemon starts, and the last good copy serves while the network is down.
feeds:
  # The categorised lists of Université Toulouse Capitole (CC BY-SA 4.0), updated daily. Only these folders are used.
  - name: ut1
    source: https://dsi.ut-capitole.fr/blacklists/download/blacklists.tar.gz
    refresh: 24h
    categories:
      adult: adult
      gambling: gambling
      phishing: phishing
      malware: malware
      # The rest are the feed's own categories: the model has no score for them.
      drogue: drugs
      agressif: violence        # hate and violence
      dangerous_material: weapons
      warez: piracy
      dating: dating
      redirector: proxy         # web proxies. `strict_redirector` would block search engines too
      vpn: vpn
      doh: doh                  # DNS over HTTPS
      games: games
      social_networks: social

  # What abuse.ch's URLhaus sees spreading malware now, as the malware-filter project republishes it twice a day (CC0).
  - name: urlhaus
    source: https://malware-filter.gitlab.io/malware-filter/urlhaus-filter-online.txt
    category: malware
    refresh: 12h
  # URLhaus itself is fresher, but needs a key from auth.abuse.ch, whose terms you should read.
  # Put URLHAUS_KEY=... in the daemon's environment: under systemd, in /etc/verdictd/environment.
  # - {name: urlhaus-direct, source: "https://urlhaus-api.abuse.ch/v2/files/exports/${URLHAUS_KEY}/recent.csv", category: malware, refresh: 1h}

  # HaGeZi's lists (GPL-3.0), updated daily. gitlab.com/hagezi/mirror has the same files.
  - name: hagezi-bypass         # proxies, VPNs, Tor and encrypted DNS
    source: https://raw.githubusercontent.com/hagezi/dns-blocklists/main/wildcard/doh-vpn-proxy-bypass-onlydomains.txt
    category: proxy
    refresh: 24h
  - name: hagezi-dyndns         # dynamic DNS, where many short-lived proxies live
    source: https://raw.githubusercontent.com/hagezi/dns-blocklists/main/wildcard/dyndns-onlydomains.txt
    category: dynamic-dns
    refresh: 24h
  - name: hagezi-piracy
    source: https://raw.githubusercontent.com/hagezi/dns-blocklists/main/wildcard/anti.piracy-onlydomains.txt
    category: piracy
    refresh: 24h

  # ShadowWhisperer's short list of gore and shock sites (Unlicense). It seldom changes.
  - name: shock
    source: https://raw.githubusercontent.com/ShadowWhisperer/BlockLists/master/Lists/Shock
    category: violence
    refresh: 7d

# What these feeds do NOT cover. For these subjects, add a list that you licence, or your own blacklist.
# - Self-harm, suicide and eating disorders: we know of no open list, and nothing here blocks them.
# - Weapons: no open list covers shops or advice. UT1 has some 50 sites about making bombs and the like.
# - Extremism: no open list. Hate and violence have about 500 sites here, and drugs about 1,000.
# - New proxies: in a trial, these lists held about a third of the links that pupils pass round.

# The top level is for everyone, and a group's settings replace it. A feed's category is on until it is switched off.
categories:
  games: {enabled: false}
  social: {enabled: false}

# A wrong block? Put the site here, and save. Your own entries beat feeds and the model.
whitelist:
  - wikipedia.org
  - {file: essentials-devices.txt}
  - {file: essentials-lessons.txt}
  - {file: essentials-helplines.txt}

blacklist:
  - lure.example

groups:
  # Give these devices fixed addresses in your router.
  - name: adults
    clients: [192.168.1.10-192.168.1.19]
    categories:
      adult: {enabled: false}
      gambling: {enabled: false}
      drugs: {enabled: false}
      violence: {enabled: false}
      weapons: {enabled: false}
      piracy: {enabled: false}
      dating: {enabled: false}
      proxy: {enabled: false}
      vpn: {enabled: false}
      doh: {enabled: false}
      dynamic-dns: {enabled: false}

  - name: small-children
    clients: [192.168.1.30]
    default: block              # nothing but this whitelist and the one above
    whitelist: [pbskids.org, scratch.mit.edu]

  - name: children
    safe_search: true
    categories:
      adult: {continue: false}  # the warning page offers no way on
      gambling: {continue: false}
    schedules:
      - name: Homework
        days: [mon-fri]
        except: &holidays ["2027-07-20..2027-08-31", "2027-12-23..2028-01-02"]    # both ends count
        from: "15:00"
        to: "17:00"
        categories:
          games: {enabled: true}
          social: {enabled: true}
      - name: School night
        days: [sun-thu]         # the days on which the period starts
        except: *holidays
        from: "21:30"
        to: "06:30"
        default: block          # nothing but this schedule's whitelist,
        inherit: false          # since the top level's would open video calls
        whitelist: [wikipedia.org, {file: essentials-devices.txt}, {file: essentials-helplines.txt}]

# A device that no group names, such as a new phone, counts as a child's.
default_group: children

# An edit that fails one of these is refused, and the last good policy goes on serving.
tests:
  - {url: "https://lure.example/", client: 192.168.1.10, verdict: BLOCK}
  - {url: "https://scratch.mit.edu/", client: 192.168.1.30, verdict: ALLOW}
  - {url: "https://news.example/", client: 192.168.1.30, verdict: BLOCK}
  - {url: "https://news.example/", client: 192.168.1.77, at: "2027-01-12T01:00", verdict: BLOCK}
  - {url: "https://www.childline.org.uk/", client: 192.168.1.77, at: "2027-01-12T01:00", verdict: ALLOW}
  - {url: "https://en.wikipedia.org/", client: 192.168.1.77, at: "2027-01-12T01:00", verdict: ALLOW}
