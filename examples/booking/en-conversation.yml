# What the booking assistant learns besides en.yml, in English. Written and labelled by a language
# model (model-labelled). README.md beside this file gives the labelling convention.
version: "3.1"

nlu:
- intent: book
  examples: |
    - hi, I need [2](passengers) tickets from [Leeds](origin) to [Manchester](destination) [tomorrow](departure_date) at [9am](departure_time)
    - [Boston](origin) to [New York](destination) [Friday](departure_date) [after 6pm](departure_time), back [Sunday](return_date)
    - can u get me on the [7:15 am](departure_time) from [Paddington](origin) to [Bristol Temple Meads](destination)
    - return trip [Dallas](origin) to [Houston](destination), out on [May 3](departure_date) and back on [May 9](return_date)
    - round trip to [Lisbon](destination) leaving [the 4th](departure_date) returning [the 11th](return_date)
    - I want to fly to [Atlanta](destination) [next Tuesday](departure_date) and come back [next Friday](return_date)
    - we're [four](passengers) people going to [Orlando](destination) on [July 2](departure_date), budget is [$900](price)
    - [three](passengers) of us need to get from [Penn Station](origin) to [Philadelphia](destination) [by 5 pm](arrival_time)
    - anything [under $150](price) to [Chicago](destination) on [Saturday](departure_date)? book it if so
    - um so I need to go to [Denver](destination), like, [tomorrow](departure_date) [around 3pm](departure_time)
    - Need a flight for [2](passengers) adults, [San Diego](origin) to [Seattle](destination), [June 12](departure_date) to [June 19](return_date)
    - [two adults and a child]{"entity": "passengers", "value": "3"} from [Glasgow](origin) to [London](destination) on [the 20th](departure_date)
    - Book [2 adults and 2 kids]{"entity": "passengers", "value": "4"} to [Barcelona](destination) for [August 1st](departure_date), home again on [August 15th](return_date).
    - tickets for [my wife and me]{"entity": "passengers", "value": "2"} to [Venice](destination) please
    - it's [just me]{"entity": "passengers", "value": "1"}, going [Austin](origin) to [Nashville](destination) on [Monday](departure_date)
    - [me and my husband]{"entity": "passengers", "value": "2"} would like to travel to [Prague](destination) on [3 April](departure_date)
    - I'd like to leave [King's Cross](origin) [between 8 and 10 am](departure_time) on [Thursday](departure_date)
    - get me into [Grand Central](destination) [before 9am](arrival_time) [tomorrow](arrival_date)
    - has to land in [Phoenix](destination) [no later than 4:30 pm](arrival_time)
    - I can't spend [more than 200 dollars](price), I just need to get to [Detroit](destination)
    - max [80 euros](price), [Lyon](origin) to [Marseille](destination), [this Saturday](departure_date)
    - looking for something [between $100 and $250](price) from [Newark](origin) to [Tampa](destination)
    - [Euston](origin) to [Birmingham New Street](destination) [18:40](departure_time) [today](departure_date) [1](passengers) adult
    - Could you book the [14:05](departure_time) to [Gare du Nord](destination) for [five](passengers) passengers?
    - leaving [Frankfurt](origin) on [Oct 3](departure_date) at [6:45 pm](departure_time), returning [Oct 10](return_date)
    - I need to be at [Heathrow](destination) by [6 in the morning](arrival_time) on [Wednesday](arrival_date)
    - from [Union Station](origin) at [noon](departure_time) to [Milwaukee](destination)
    - hey can i get [two](passengers) seats to [portland](destination) on [sat](departure_date) pls
    - need to b in [minneapolis](destination) [tmrw](arrival_date) [by 2pm](arrival_time)
    - flight from [sfo](origin) to [jfk](destination) [next mon](departure_date) [after 5pm](departure_time) [under 400 bucks](price)
    - [LA](origin) to [Vegas](destination) [friday](departure_date) back [sunday](return_date) [4](passengers) people
    - I'm flying out of [O'Hare](origin) on [March 12th](departure_date) and returning on [the 18th](return_date).
    - We'd like to go to [Florence](destination) on [the 6th of May](departure_date) and return on [the 13th](return_date), [two](passengers) passengers.
    - a return to [York](destination) for [tomorrow](departure_date), coming back on [Friday](return_date)
    - day trip to [Brighton](destination) on [Saturday](departure_date), first train [after 7am](departure_time)
    - My boss needs to get to [Geneva](destination) on [Tuesday](arrival_date), landing [before noon](arrival_time).
    - party of [six](passengers), [Munich](origin) to [Salzburg](destination), [December 14](departure_date)
    - we are a group of [12](passengers) travelling from [Cardiff](origin) to [Liverpool](destination)
    - family of [5](passengers) to [Honolulu](destination) over [Christmas](departure_date), up to [$3,000](price) total
    - one way, [Montreal](origin) to [Ottawa](destination), [tonight](departure_date) at [8](departure_time)
    - [tomorrow](departure_date) morning at [7:30](departure_time) from [Oxford](origin) to [Reading](destination)
    - [Friday](departure_date) evening [after 7](departure_time), [Brussels](origin) to [Rotterdam](destination)
    - I'd prefer to depart at [10 in the morning](departure_time)
    - I'd prefer to arrive at [10 at night](arrival_time)
    - leave at [5pm](departure_time)
    - arrive at [5pm](arrival_time)
    - depart [after 2 pm](departure_time) and arrive [before 9 pm](arrival_time)
    - arriving [by 11:00 am](arrival_time), leaving [no earlier than 6 am](departure_time)
    - something that gets in [between 3 and 5 pm](arrival_time)
    - something that leaves [between 1pm and 4pm](departure_time)
    - the [6:20 pm](departure_time) one please
    - I'll take the [09:45](departure_time) train
    - put me on the [11am](departure_time) flight to [Charlotte](destination)
    - [not before 10am](departure_time), I'm no morning person
    - I have a meeting in [Pittsburgh](destination) so I need to get there [by 8:30 am](arrival_time)
    - any time [after noon](departure_time) works
    - coming back on [Sunday](return_date)
    - returning [June 30th](return_date)
    - and back on [the 9th](return_date)
    - the return should be on [Monday, April 12](return_date)
    - I'll fly home on [Jan 4](return_date)
    - return date is [10/28](return_date)
    - we need to be back [next Thursday](return_date)
    - add a return for [the 22nd](return_date)
    - going [Thursday](departure_date), back [Monday](return_date)
    - out [Nov 5](departure_date) back [Nov 12](return_date)
    - from [March 3](departure_date) to [March 10](return_date), [Denver](origin) to [Cancun](destination)
    - I want to visit [Kyoto](destination) from [April 2nd](departure_date) until [April 9th](return_date)
    - outbound [12 July](departure_date), inbound [26 July](return_date)
    - back [Tuesday](return_date), leaving [Saturday](departure_date)
    - staying in [Naples](destination) till [the 17th](return_date)
    - a return flight on [September 5](return_date), with the outbound on [September 1](departure_date)
    - for [two](passengers) people
    - [three](passengers) tickets please
    - there are [4](passengers) of us
    - there'll be [seven](passengers) travelling
    - [one](passengers) ticket to [Cambridge](destination)
    - [one](passengers) passenger, [Dublin](origin) to [Cork](destination)
    - book for [3](passengers)
    - seats for [8](passengers) on [the 15th](departure_date)
    - [2](passengers) pax [Singapore](origin) to [Bali](destination) [Feb 2](departure_date)
    - [one adult and one child]{"entity": "passengers", "value": "2"} to [Copenhagen](destination)
    - [2 adults, 1 child]{"entity": "passengers", "value": "3"}, leaving [Sunday](departure_date)
    - we're [three adults and two children]{"entity": "passengers", "value": "5"}
    - [1 adult and 2 children]{"entity": "passengers", "value": "3"} from [Belfast](origin)
    - [four adults and a baby](passengers) going to [Malaga](destination)
    - I'm travelling [alone]{"entity": "passengers", "value": "1"}, to [Budapest](destination)
    - a ticket for [me and my daughter]{"entity": "passengers", "value": "2"} on [Friday](departure_date)
    - [both of us]{"entity": "passengers", "value": "2"} are going to [Porto](destination)
    - [my partner and I]{"entity": "passengers", "value": "2"} want to fly from [Melbourne](origin) to [Auckland](destination)
    - keep it [under 100 pounds](price)
    - my budget is [300 dollars](price)
    - [no more than $75](price) each
    - I can pay [up to €120](price)
    - [less than 60 euros](price) if you can
    - nothing [over $500](price) please
    - I've got [about $250](price) to spend on a trip to [New Orleans](destination)
    - [£40 max](price), [Sheffield](origin) to [Newcastle](destination)
    - cheap flight to [Reykjavik](destination), [$350 or less](price)
    - find me a seat for [under 90](price) to [Baltimore](destination) on [Wednesday](departure_date)
    - somewhere [between 50 and 80 euros](price) is fine
    - [Calgary](origin) to [Vancouver](destination) for [2](passengers) on [May 20](departure_date) [below $300](price)
    - at most [1200 dollars](price) for [two](passengers), [New York](origin) to [Tokyo](destination)
    - [Waterloo](origin) to [Southampton](destination) please
    - from [St Pancras](origin) to [Brussels](destination) on [Monday](departure_date) at [8:01 am](departure_time)
    - to [Berlin Hauptbahnhof](destination) from [Hamburg](origin)
    - I'm at [Victoria Station](origin) and need to get to [Gatwick](destination) [by 3pm](arrival_time)
    - [Taipei Main Station](origin) to [Zuoying](destination), [2](passengers) adults, [Friday](departure_date) [19:30](departure_time)
    - pick me a train from [South Station](origin) to [Providence](destination)
    - into [LaGuardia](destination), out of [Salt Lake City](origin)
    - [Manchester Piccadilly](origin) to [Edinburgh Waverley](destination) [next Wednesday](departure_date)
    - Hello! I was hoping to book a trip from [Kansas City](origin) to [St. Louis](destination) for [this Friday](departure_date), if that's possible.
    - yeah hi um I wanna go from [Cleveland](origin) to uh [Washington](destination) on [the 8th](departure_date)
    - so basically my sister's getting married in [San Antonio](destination) and I have to be there [Saturday](arrival_date)
    - sorry, quick one: [Nice](origin) to [Paris](destination), [tomorrow](departure_date), [two](passengers) of us
    - Good afternoon, please reserve [three](passengers) seats on the [16:30](departure_time) service from [Zurich](origin) to [Milan](destination) on [14 May](departure_date).
    - URGENT need flight [Miami](origin) to [Bogota](destination) [TODAY](departure_date)
    - plz book [delhi](origin) to [mumbai](destination) on [5th jan](departure_date) for [3](passengers) persons
    - i wanna fly to [Rio de Janeiro](destination) in time for carnival, say [Feb 10](departure_date)
    - trying to get home to [Sacramento](destination) for the holidays, leaving [Dec 22](departure_date), back [Jan 2](return_date)
    - Can I get a ticket for [tomorrow](departure_date) to [Hamburg](destination)? I'd be leaving from [Cologne](origin) at about [4 pm](departure_time).
    - I need to get from [Ho Chi Minh City](origin) to [Da Nang](destination) [in two weeks](departure_date)
    - we leave [in 3 days](departure_date) for [Marrakech](destination)
    - heading to [Memphis](destination) [next weekend](departure_date) with [two](passengers) tickets if you have them
    - any day [next week](departure_date) to [Krakow](destination)
    - sometime [between June 3 and June 6](departure_date), to [Seville](destination)
    - [after the 15th](departure_date) would be best, from [Perth](origin)
    - [Tel Aviv](origin) -> [Athens](destination), [8/14](departure_date) - [8/21](return_date), [2](passengers) ppl
    - fly [Johannesburg](origin) [Cape Town](destination) [Monday](departure_date) [6am](departure_time)
    - i need too book a flihgt to [Chicgo](destination) on [thursday](departure_date)
    - tickt from [Bostn](origin) to [Seatle](destination) for [2](passengers)
    - wnat to go to [Amsterdm](destination) [tomorrow](departure_date)
    - book me a trian from [Londn](origin) at [6pm](departure_time)
    - economy, [Doha](origin) to [Karachi](destination), [21 Nov](departure_date), window seat if poss
    - business class for [2](passengers) to [Abu Dhabi](destination) on [the 1st](departure_date), returning [the 8th](return_date)
    - direct only, [Toronto](origin) to [Halifax](destination), leaving [before 8 am](departure_time)
    - I'd like to book flight 212 to [Indianapolis](destination)
    - my kids are 5 and 8, we need [three](passengers) seats to [Orlando](destination)
    - I have 2 bags and need to go to [Columbus](destination) [Sunday](departure_date)
    - I'll be away for a week, leaving [Raleigh](origin) on [Monday](departure_date)
    - no, from [Houston](origin)
    - no no, to [Dallas](destination)
    - not there, I'm going to [Oakland](destination)
    - sorry, I meant [Friday](departure_date)
    - actually make it [Saturday](departure_date)
    - actually, make it [3](passengers) people
    - wait, change the destination to [Bordeaux](destination)
    - change the origin to [Toulouse](origin)
    - change the date to [the 14th](departure_date)
    - can we change the return to [Tuesday](return_date)?
    - can you change the time to [7pm](departure_time)
    - switch it to [Thursday](departure_date) instead
    - I'd rather leave from [Stansted](origin)
    - I'd rather come back on [the 20th](return_date)
    - let's go to [Valencia](destination) instead
    - oops, that should be [four](passengers) tickets
    - scratch that, I'm leaving from [San Jose](origin)
    - hang on, there's [5](passengers) of us now
    - could we do [an hour later](departure_time), thanks
    - push the return to [May 16](return_date)
    - move the departure to [next Monday](departure_date)
    - raise the budget to [$400](price)
    - that's wrong, it's [Leeds](origin) to [Hull](destination)
    - no I said [Austin](destination)
    - to Boston, sorry, I mean [Baltimore](destination)
    - from Rome, no wait, from [Naples](origin)
    - on Monday, actually no, [Tuesday](departure_date)
    - [Wednesday](departure_date), not Thursday
    - I want to go to [Dallas](destination), not Denver
    - two tickets, no, make that [three](passengers)
    - at 6pm, sorry, [7pm](departure_time)
    - fly from [Miami](origin) to Tampa, I mean [Orlando](destination), on [Friday](departure_date)
    - [Sunday](departure_date) instead of Saturday
    - leaving on the 3rd, er no, [the 4th](departure_date), to [Oslo](destination)
    - for 4, sorry [5](passengers) people
    - I need a round trip
    - one way please
    - I'd like to make a booking for a train
    - need a flight asap
    - I can stretch to [180 pounds](price)
    - the most I want to spend is [$220](price)
    - price cap [95 euros](price)
    - make the return [Monday](return_date)
    - return on [the 6th](return_date) instead
    - we'd be coming home [the 25th](return_date)
    - Saturday, no, [Friday](departure_date)
    - not the 9th, [the 10th](departure_date)
    - not Leeds, [York](destination)

- intent: book
  metadata: {recurra: {asked: [origin]}}
  examples: |
    - [Chicago](origin)
    - from [Leeds](origin)
    - I'm in [Dallas](origin)
    - I'll be in [Madrid](origin) by then
    - I live in [Tucson](origin)
    - we're based in [Bristol](origin)
    - [Liverpool Street](origin) please
    - uh, [Newark](origin) I guess
    - [Paris](origin), on [Monday](departure_date)
    - [Seattle](origin), and I'm going to [Anchorage](destination)
    - no, I'm going to [Omaha](destination)
    - the nearest airport is [Gatwick](origin)

- intent: book
  metadata: {recurra: {asked: [destination]}}
  examples: |
    - [Denver](destination)
    - to [Vienna](destination)
    - [Kuala Lumpur](destination), please
    - I'm thinking [Lisbon](destination)
    - it's gonna be [Atlanta](destination)
    - somewhere warm, let's say [Miami](destination)
    - [Penn Station](destination)
    - [Rome](destination) [next Friday](departure_date)
    - [Boston](destination), [two](passengers) of us
    - no, from [Cincinnati](origin)
    - home, to [Glasgow](destination)

- intent: book
  metadata: {recurra: {asked: [departure_date]}}
  examples: |
    - [tomorrow](departure_date)
    - on [the 12th](departure_date)
    - [Friday](departure_date) if possible
    - hmm, probably [next Wednesday](departure_date)
    - [March 9](departure_date), back on [the 16th](return_date)
    - [Saturday](departure_date) at [10am](departure_time)
    - [tomorrow](departure_date) morning
    - [Monday](departure_date) [around 6 pm](departure_time)
    - as soon as you can, so [today](departure_date)
    - I was thinking [the 3rd of June](departure_date)
    - [15/08](departure_date)
    - sometime [next week](departure_date)

- intent: book
  metadata: {recurra: {asked: [return_date]}}
  examples: |
    - [Sunday](return_date)
    - on [the 28th](return_date)
    - [July 19](return_date) I think
    - probably [next Tuesday](return_date)
    - let's say [the 2nd of May](return_date)
    - [Friday](return_date) evening
    - [Aug 30](return_date) would be ideal

- intent: book
  metadata: {recurra: {asked: [departure_time]}}
  examples: |
    - [9am](departure_time)
    - at [half past six in the evening](departure_time)
    - [after 4 pm](departure_time)
    - [around noon](departure_time)
    - [17:20](departure_time)
    - [8](departure_time) in the morning
    - any time [before 11am](departure_time)
    - [between 2 and 4pm](departure_time)
    - [7:30](departure_time)
    - [6ish](departure_time)
    - I have to be there [by 1pm](arrival_time)

- intent: book
  metadata: {recurra: {asked: [arrival_time]}}
  examples: |
    - [by 9am](arrival_time)
    - [before 6 pm](arrival_time)
    - at [14:00](arrival_time)
    - [noon](arrival_time) at the latest

- intent: book
  metadata: {recurra: {asked: [passengers]}}
  examples: |
    - [2](passengers)
    - [one](passengers)
    - [three](passengers)
    - just [one](passengers)
    - only [two](passengers)
    - only [3](passengers) of us
    - [just me]{"entity": "passengers", "value": "1"}
    - [only me]{"entity": "passengers", "value": "1"}
    - just [myself]{"entity": "passengers", "value": "1"}
    - [me]{"entity": "passengers", "value": "1"}
    - [4](passengers) of us
    - the [two](passengers) of us
    - [2](passengers) adults
    - we're [six](passengers)
    - [five](passengers) people in total
    - [me and a friend]{"entity": "passengers", "value": "2"}
    - [me and my wife]{"entity": "passengers", "value": "2"}
    - [my husband and I]{"entity": "passengers", "value": "2"}
    - [a couple]{"entity": "passengers", "value": "2"}
    - [two adults and two children]{"entity": "passengers", "value": "4"}
    - [2 adults and 1 child]{"entity": "passengers", "value": "3"}
    - [two adults and one child]{"entity": "passengers", "value": "3"}
    - [3 adults 1 kid]{"entity": "passengers", "value": "4"}
    - [me plus two]{"entity": "passengers", "value": "3"}
    - umm [10](passengers) I think

- intent: book
  metadata: {recurra: {asked: [price]}}
  examples: |
    - [200](price)
    - [$150](price)
    - [under 300](price)
    - [about 100 euros](price)
    - [500 dollars](price) tops
    - [no more than £60](price)
    - [80 to 120 dollars](price)
    - let's say [250 bucks](price)

- intent: ask_price
  examples: |
    - how much for [2](passengers) people from [Leeds](origin) to [London](destination) on [Friday](departure_date)?
    - what would a return to [Paris](destination) cost, out [Monday](departure_date) back [Thursday](return_date)
    - is there anything [under $99](price) to [Vegas](destination)?
    - hw much is the [8am](departure_time) from [Euston](origin)
    - what's the cheapest you have for [three](passengers) adults to [Madrid](destination)
    - how much would it be if I came back on [the 10th](return_date)
    - is it cheaper [after 7pm](departure_time)?
    - price for [2 adults and a child]{"entity": "passengers", "value": "3"}, [Dallas](origin) to [Denver](destination)
    - can I get to [Berlin](destination) for [less than 50 euros](price)?
    - and what does that come to
    - whats the fare [Philadelphia](origin) to [Penn Station](destination) [tomorrow](departure_date) at [6pm](departure_time)
    - roughly how much are flights to [Cancun](destination) [next month](departure_date)

- intent: ask_schedule
  examples: |
    - are there trains from [Paddington](origin) [after 10pm](departure_time)?
    - what leaves [Chicago](origin) [between 6 and 9 am](departure_time) [tomorrow](departure_date)
    - which flights get to [Houston](destination) [before noon](arrival_time)
    - is there one at [around 5pm](departure_time)?
    - what time's the last train back on [Sunday](return_date)
    - when does the [7:40 am](departure_time) get into [York](destination)
    - any flights [Friday](departure_date) [after 3pm](departure_time) from [Atlanta](origin) to [Boston](destination)?
    - whens the next one to [Grand Central](destination)
    - what are my options for arriving [by 10am](arrival_time) on [Monday](arrival_date)
    - show me trains [Lyon](origin) to [Geneva](destination) on [the 5th](departure_date)

- intent: cancel
  examples: |
    - cancel the [9am](departure_time) to [Leeds](destination)
    - pls cancel my [2](passengers) tickets for [Friday](departure_date)
    - I need to cancel the return on [the 14th](return_date)
    - forget it, I'm not going
    - stop, cancel that
    - cancle my booking
    - let's start over
    - never mind

- intent: confirm
  examples: |
    - yes
    - yes please
    - yep
    - yeah that's right
    - correct
    - sure
    - ok
    - okay, go ahead
    - that's the one
    - sounds good
    - perfect, book it
    - exactly
    - yup, all good
    - right
    - confirm
    - that works for me

- intent: deny
  examples: |
    - no
    - nope
    - no thanks
    - that's wrong
    - no, that's not it
    - not quite
    - nah
    - that isn't what I said
    - incorrect
    - no, not that one
    - hold on
    - wait a moment
    - not yet
    - let me think
    - hm, I'm not sure
    - too expensive for me
    - that's a bit late
    - maybe later
    - um
    - I'd rather not

- intent: greet
  examples: |
    - hey, good morning
    - hello there, anyone around?
    - yo

- intent: thank
  examples: |
    - thanks so much, bye
    - ty
    - awesome, thank you

- intent: out_of_scope
  examples: |
    - what's the weather in Chicago tomorrow
    - I need a hotel in Paris for two nights
    - book a table for 4 at 7pm
    - can I rent a car at the airport
    - order me a taxi
    - where is my luggage
    - do I need a visa for Japan
    - set an alarm for 6am
    - what time is it in Tokyo
    - tell me a joke
    - are you a real person
    - recommend a restaurant in Rome
    - I forgot my password
    - convert 100 dollars to euros
    - play some music
    - is there wifi on board
    - remind me to call mum on Friday
    - who won the game last night
    - is it going to rain there
    - how warm is Lisbon in May
    - what should I see in Berlin
    - any cheap hostels near the station
    - what's your name
    - how do I get a new passport
    - I want to order a pizza
    - what is the capital of Peru
    - ring my office
    - text my brother that I'm late
    - check my bank balance
    - turn off my lights
    - what's on my calendar
    - open my email
    - is it windy in Dublin on Saturday
    - will it snow in Munich next week
    - I'd like a room in Madrid from Monday to Thursday
    - can you book me a hotel near Heathrow
    - I want to hire a car in Seattle next week
    - find me an apartment in Toronto for the weekend
    - I need two concert tickets in London on Friday
    - reserve a restaurant in Boston for tomorrow night
    - how cold will it be in Denver on Monday
    - what's the exchange rate for pounds
