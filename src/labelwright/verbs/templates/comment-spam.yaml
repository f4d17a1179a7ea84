classes:
  - {name: ham, aliases: ["0"], prompts: [a real remark about the video or song]}
  - {name: spam, aliases: ["1"], prompts: ["advertising, self-promotion or a plea for clicks"]}
sources:
  # Spam sends the reader somewhere, or asks for something.
  - name: link
    label: spam
    regex: 'https?://|www\.|\w\s?\.\s?(com|net|org|ly|info)\b|watch\?v='
  - name: subscribe
    label: spam
    regex: 'su[bs]+c+r?i[bp]|\bsubs?\b'
  - name: look-here
    label: spam
    regex: 'check\W+(\w+\W+){0,2}out|check (my|our)|take a (look|listen)|\b(visit|click|search|google)\b'
  - name: own-work
    label: spam
    regex: '\b(my|our)\W+(\w+\W+){0,2}(chann?ell?|videos?|vids?|music|page|playlist|covers?|remix|mixtape|site|blog|stuff|raps?)\b'
  - name: plea
    label: spam
    keywords: [please, "plz*", pls, help me, give me a chance, like this comment, thumbs up, follow me, add me, share]
  - name: money
    label: spam
    keywords: [money, "earn*", free, gift, giveaway, cash, paid, donate, income]
  # Real remarks are about the video, and often brief.
  - name: brief
    label: ham
    regex: '^\W*(\w+\W+){0,3}\w*\W*$'
  - name: about-the-song
    label: ham
    keywords: [this song, the song, best song, her voice, his voice]
  - name: feeling
    label: ham
    keywords: [love, "beautiful*", best, hate, funny, lol, wow, omg]
  - name: view-count
    label: ham
    keywords: [views, billion, million, still watching, who else]
